from service.core.assessment import report_statistics

__all__ = ["report_statistics"]
