CREATE TABLE products (name text PRIMARY KEY);
INSERT INTO products VALUES ('Coffee'), ('Tea');

CREATE TABLE orders (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  product text NOT NULL REFERENCES products,
  shipped_at timestamptz
);
