-- Prints pg_hba.conf. The cast refuses a bad address before the server is given it.
\set allow `printenv VAR_ALLOW`
\set roles `printenv VAR_ROLES`
SELECT unnest(ARRAY[
  '# Written by the postgres taskserv. Edits are overwritten.',
  'local all all peer',
  'host all all 127.0.0.1/32 scram-sha-256'
]);
SELECT format(
  'host %s %s %s scram-sha-256',
  CASE coalesce(rule->>'database', 'all')
    WHEN 'all' THEN 'all'
    WHEN 'replication' THEN 'replication'
    ELSE '"' || (rule->>'database') || '"'
  END,
  -- A rule for a role also lets in the logins that act as it.
  coalesce('"' || nullif(rule->>'role', 'all') || '"', 'all') || coalesce((
    SELECT string_agg(',"' || key || '"', '' ORDER BY key) FROM jsonb_each(:'roles') WHERE value->>'acts_as' = rule->>'role'
  ), ''),
  text((rule->>'from')::inet)
) FROM jsonb_array_elements(:'allow') AS rule;
