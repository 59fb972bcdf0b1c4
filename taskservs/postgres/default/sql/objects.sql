-- Values come from the environment, and the server quotes them. It must not log the statements that hold passwords.
SET log_statement = none;
SET log_min_duration_statement = -1;
SET log_min_duration_sample = -1;
SET log_transaction_sample_rate = 0;
SET log_min_error_statement = panic;
SET log_error_verbosity = terse;
SET pg_stat_statements.track = none;
SET password_encryption = 'scram-sha-256';
-- The dot keeps psql from dropping a line break at the end of the password. It is cut off again below.
\set password `printenv VAR_PASSWORD; echo .`
\set roles `printenv VAR_ROLES`
\set databases `printenv VAR_DATABASES`
\set mark 'Managed by provisioning (1)'

BEGIN;
SELECT format('ALTER ROLE postgres PASSWORD %L', nullif(left(:'password', -2), '')) \gexec

SELECT format('CREATE ROLE %I', key) FROM jsonb_each(:'roles') WHERE key NOT IN (SELECT rolname FROM pg_roles) \gexec

SELECT
  format('ALTER ROLE %I LOGIN PASSWORD %L %s', key, value->>'password', (
    SELECT string_agg(CASE WHEN (value->>attribute)::boolean THEN '' ELSE 'no' END || attribute, ' ')
    FROM unnest(ARRAY['superuser', 'createdb', 'createrole', 'replication']) AS attribute
  )),
  format('COMMENT ON ROLE %I IS %L', key, :'mark')
FROM jsonb_each(:'roles') \gexec

-- A role that has left the settings can no longer log in. It is not dropped, because it may own data.
SELECT format('ALTER ROLE %I NOLOGIN PASSWORD NULL', rolname)
FROM pg_roles WHERE shobj_description(oid, 'pg_authid') = :'mark' AND NOT :'roles'::jsonb ? rolname \gexec

-- Fails on an owner that does not exist, which rolls back the changes above.
SELECT quote_ident(value->>'owner')::regrole FROM jsonb_each(:'databases');
COMMIT;

SELECT format('CREATE DATABASE %I OWNER %I', key, value->>'owner')
FROM jsonb_each(:'databases') WHERE key NOT IN (SELECT datname FROM pg_database) \gexec

SELECT format('ALTER DATABASE %I OWNER TO %I', key, value->>'owner') FROM jsonb_each(:'databases') \gexec
