package shop;

import java.time.Duration;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.http.HttpStatus;
import org.springframework.stereotype.Service;
import org.springframework.web.server.ResponseStatusException;
import ruddle.spring.Ruddle;
import shop.Database.Product;

@Service
public class Shop {
  private final Database db;
  private final Ruddle ruddle;

  Shop(Database db, Ruddle ruddle) {
    this.db = db;
    this.ruddle = ruddle;
  }

  @Cacheable("product")
  public Product product(long id) {
    return db.product(id);
  }

  public long buy(long id, String user) {
    if (!ruddle.rateLimit("buyer:" + user, 5, Duration.ofMinutes(1)).allowed()) throw tooMany();
    if (!ruddle.withLock("stock:" + id, token -> db.sell(id, token))) throw soldOut();
    return ruddle.nextId("order");
  }

  @CacheEvict(cacheNames = "product", key = "#id")
  public void setPrice(long id, int price) {
    db.setPrice(id, price);
  }

  private static ResponseStatusException tooMany() {
    return new ResponseStatusException(HttpStatus.TOO_MANY_REQUESTS, "five tries a minute");
  }

  private static ResponseStatusException soldOut() {
    return new ResponseStatusException(HttpStatus.GONE, "sold out");
  }
}
