-- A shop's queries. The tables are made by `make_shop` in benchmarks/database_indexes.py.

-- weight: 6
SELECT * FROM orders WHERE id = 4711;

-- weight: 4
SELECT count(*), sum(cents) FROM orders WHERE customer BETWEEN 100 AND 400;

-- weight: 2
SELECT customer, sum(cents) AS spent FROM orders WHERE id < 40000
GROUP BY customer ORDER BY spent DESC LIMIT 10;

-- weight: 2
SELECT region, count(*) FROM orders JOIN customers ON customers.id = customer
WHERE orders.id > 170000 GROUP BY region;

SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY cents) FROM orders WHERE id < 60000;

SELECT count(*) FROM orders WHERE note LIKE '%abc%';
