from service.core.arm import zeros

__all__ = ["zeros"]
