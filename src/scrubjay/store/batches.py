"""The table of batches."""

from scrubjay.domain.batches import Batch
from scrubjay.store.table import Table

BATCHES = Table("batches", Batch, "Batch")
