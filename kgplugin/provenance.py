"""The properties that say where a reviewed link came from. They are never qualifiers, even when a file brings them."""

PROVENANCE = (
    "kgId",
    "kgModel",
    "kgRun",
    "kgPredictedConfidence",
    "kgQualifiers",
    "kgRule",
    "kgEvidence",
    "kgReasons",
    "kgReviewedAt",
    "kgReviewedBy",
    "kgComments",
)
