"""The frozen records that every reader yields and every feature uses.

They are msgspec Structs, whose classes and instances are made several times faster than those of attrs.
"""

from dbtol.model.lineage import Edge, EdgeKind, Influence, Lineage, Star, Table, Use
from dbtol.model.project import (
    Column,
    Exposure,
    FreshnessRule,
    Group,
    Kind,
    Node,
    Owner,
    Project,
    Snapshot,
    Source,
    TableFacts,
    Test,
)
from dbtol.model.relation import Relation
from dbtol.model.run import (
    FreshnessResult,
    Invocation,
    Job,
    NodeResult,
    NodeStart,
    Outcome,
    Run,
    RunRef,
    SecretUse,
    Statement,
    Status,
    Usage,
    WarehouseLocation,
)
from dbtol.model.semantic_layer import SemanticDefinition, SemanticElement

__all__ = [
    "Column",
    "Edge",
    "EdgeKind",
    "Exposure",
    "FreshnessResult",
    "FreshnessRule",
    "Group",
    "Influence",
    "Invocation",
    "Job",
    "Kind",
    "Lineage",
    "Node",
    "NodeResult",
    "NodeStart",
    "Outcome",
    "Owner",
    "Project",
    "Relation",
    "Run",
    "RunRef",
    "SecretUse",
    "SemanticDefinition",
    "SemanticElement",
    "Snapshot",
    "Source",
    "Star",
    "Statement",
    "Status",
    "Table",
    "TableFacts",
    "Test",
    "Usage",
    "Use",
    "WarehouseLocation",
]
