-- Makes the roles and databases. Values come from the environment, and the server quotes them.
SET client_min_messages = warning;
SET password_encryption = 'scram-sha-256';
-- The dot keeps psql from dropping a line break at the end of the password. It is cut off again below.
\set password `printenv VAR_PASSWORD; echo .`
\set roles `printenv VAR_ROLES`
\set databases `printenv VAR_DATABASES`
-- A role's comment is this mark, followed by ", acts as OTHER" if it does.
\set mark 'Managed by provisioning (1)'

BEGIN;
SELECT format('ALTER ROLE postgres PASSWORD %L', nullif(left(:'password', -2), '')) \gexec

SELECT format('CREATE ROLE %I', key) FROM jsonb_each(:'roles') WHERE key NOT IN (SELECT rolname FROM pg_roles) \gexec

-- Makes the owner of a database that is only acted as, so that settings which have dropped it work on an empty server.
SELECT DISTINCT format('CREATE ROLE %I', login.value->>'acts_as')
FROM jsonb_each(:'roles') AS login JOIN jsonb_each(:'databases') AS db ON db.value->>'owner' = login.value->>'acts_as'
WHERE login.value->>'acts_as' NOT IN (SELECT rolname FROM pg_roles) \gexec

-- Takes back an acts_as that has changed or gone. Memberships that others have granted stay.
SELECT
  format('ALTER ROLE %I RESET role', key),
  (SELECT format('REVOKE %I FROM %I', rolname, key) FROM pg_roles WHERE rolname = former)
FROM
  jsonb_each(:'roles'),
  substring(shobj_description(quote_ident(key)::regrole, 'pg_authid'), ', acts as (.*)$') AS former
WHERE former <> coalesce(value->>'acts_as', '') \gexec

SELECT
  format('ALTER ROLE %I LOGIN PASSWORD %L %s', key, value->>'password', (
    SELECT string_agg(CASE WHEN (value->>attribute)::boolean THEN '' ELSE 'no' END || attribute, ' ')
    FROM unnest(ARRAY['superuser', 'createdb', 'createrole', 'replication']) AS attribute
  )),
  format('COMMENT ON ROLE %I IS %L', key, concat_ws(', acts as ', :'mark', value->>'acts_as'))
FROM jsonb_each(:'roles') \gexec

-- Refuses a chain. PostgreSQL does not follow it, so the role in the middle would come to own objects.
SELECT format(
  'DO $$ BEGIN RAISE %L; END $$',
  format('%s cannot act as %s, which acts as %s itself', key, rolname, further)
)
FROM
  jsonb_each(:'roles') JOIN pg_roles ON rolname = value->>'acts_as',
  substring(shobj_description(oid, 'pg_authid'), ', acts as (.*)$') AS further
WHERE further IS NOT NULL \gexec

SELECT format('GRANT %I TO %I', value->>'acts_as', key), format('ALTER ROLE %I SET role = %L', key, value->>'acts_as')
FROM jsonb_each(:'roles') WHERE value ? 'acts_as' \gexec

-- A role that has left the settings can no longer log in. It is not dropped, because it may own data.
SELECT format('ALTER ROLE %I NOLOGIN PASSWORD NULL', rolname)
FROM pg_roles WHERE starts_with(shobj_description(oid, 'pg_authid'), :'mark') AND NOT :'roles'::jsonb ? rolname \gexec

-- Fails on an owner that does not exist, which rolls back the changes above.
SELECT quote_ident(value->>'owner')::regrole FROM jsonb_each(:'databases');
COMMIT;

SELECT format('CREATE DATABASE %I OWNER %I', key, value->>'owner')
FROM jsonb_each(:'databases') WHERE key NOT IN (SELECT datname FROM pg_database) \gexec

SELECT format('ALTER DATABASE %I OWNER TO %I', key, value->>'owner') FROM jsonb_each(:'databases') \gexec
