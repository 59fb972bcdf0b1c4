-- Comes before SQL that holds passwords, so that the server does not log it.
SET log_statement = none;
SET log_min_duration_statement = -1;
SET log_min_duration_sample = -1;
SET log_transaction_sample_rate = 0;
SET log_min_error_statement = panic;
SET log_error_verbosity = terse;
SET pg_stat_statements.track = none;
