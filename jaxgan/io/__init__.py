"""Files on a disk or on gs://: reading, atomic writes, downloads, faults and overwrite guards."""
