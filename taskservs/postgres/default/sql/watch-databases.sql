-- Prints each database of the settings, with its owner.
\set databases `printenv VAR_DATABASES`
SELECT datname, datdba::regrole FROM pg_database WHERE :'databases'::jsonb ? datname ORDER BY datname;
