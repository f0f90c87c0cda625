//! Pure functions of records: tables, files, comparisons and verdicts.
