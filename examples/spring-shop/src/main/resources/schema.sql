CREATE TABLE product (
  id BIGINT PRIMARY KEY,
  name VARCHAR(100) NOT NULL,
  price INT NOT NULL,
  stock INT NOT NULL,
  sold INT NOT NULL DEFAULT 0,
  fence BIGINT NOT NULL DEFAULT 0
);

INSERT INTO product (id, name, price, stock) VALUES (1, 'kettle', 10, 20);
