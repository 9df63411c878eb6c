from .recall import RecallTrace as RecallTrace
from .recall import trace_recall as trace_recall
