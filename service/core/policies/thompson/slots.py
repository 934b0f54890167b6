from service.core.policies.thompson.policy import heaviest_first

__all__ = ["heaviest_first"]
