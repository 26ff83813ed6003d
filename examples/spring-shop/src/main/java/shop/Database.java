package shop;

import java.io.Serializable;
import java.util.concurrent.atomic.AtomicLong;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.stereotype.Component;

/** The shop's tables. Nothing here is safe from a race without the cache and the lock. */
@Component
class Database {
  record Product(long id, String name, int price) implements Serializable {}

  record Totals(long queries, int stock, int sold) {}

  private final JdbcClient sql;
  private final AtomicLong queries = new AtomicLong();

  Database(JdbcClient sql) {
    this.sql = sql;
  }

  /** Returns null if there is no such product. */
  Product product(long id) {
    queries.incrementAndGet();
    return sql.sql("SELECT id, name, price FROM product WHERE id = ?")
        .param(id)
        .query(Product.class)
        .optional()
        .orElse(null);
  }

  void setPrice(long id, int price) {
    sql.sql("UPDATE product SET price = ? WHERE id = ?").params(price, id).update();
  }

  /** The fence turns away a buyer who stalled here until its lock had gone to another. */
  boolean sell(long id, long token) {
    sql.sql("UPDATE product SET fence = ? WHERE id = ? AND fence < ?")
        .params(token, id, token)
        .update();
    int stock =
        sql.sql("SELECT stock FROM product WHERE id = ?")
            .param(id)
            .query(Integer.class)
            .optional()
            .orElse(0);
    String sale = "UPDATE product SET stock = ?, sold = sold + 1 WHERE id = ? AND fence = ?";
    return stock > 0 && sql.sql(sale).params(stock - 1, id, token).update() == 1;
  }

  Totals totals() {
    return sql.sql("SELECT SUM(stock), SUM(sold) FROM product")
        .query((row, number) -> new Totals(queries.get(), row.getInt(1), row.getInt(2)))
        .single();
  }
}
