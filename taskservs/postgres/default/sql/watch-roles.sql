-- Prints what objects.sql sets for each of its roles that can log in. A short digest stands for the password's hash.
-- The generated login from before the last rotation is left out, so that revoking it is not drift.
\set previous `printenv PREVIOUS_LOGIN`
SELECT concat_ws(
  ' ',
  login.rolname,
  CASE WHEN login.rolsuper THEN 'superuser' END,
  CASE WHEN login.rolcreatedb THEN 'createdb' END,
  CASE WHEN login.rolcreaterole THEN 'createrole' END,
  CASE WHEN login.rolreplication THEN 'replication' END,
  'digest ' || left(encode(sha256(convert_to(login.rolpassword, 'UTF8')), 'hex'), 12),
  (SELECT DISTINCT 'member of ' || other.rolname FROM pg_auth_members WHERE member = login.oid AND roleid = other.oid),
  (
    SELECT 'acts as ' || other.rolname FROM pg_db_role_setting
    WHERE setrole = login.oid AND setdatabase = 0 AND 'role=' || other.rolname = ANY (setconfig)
  )
)
FROM pg_authid AS login
CROSS JOIN shobj_description(login.oid, 'pg_authid') AS mark
LEFT JOIN pg_authid AS other ON other.rolname = substring(mark, ', acts as (.*)$')
WHERE login.rolcanlogin AND (login.rolname = 'postgres' OR starts_with(mark, 'Managed by provisioning (1)'))
  AND login.rolname <> :'previous'
ORDER BY login.rolname;
