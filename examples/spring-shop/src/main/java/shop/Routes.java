package shop;

import java.util.Map;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.PutMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

@RestController
class Routes {
  private final Shop shop;
  private final Database db;

  Routes(Shop shop, Database db) {
    this.shop = shop;
    this.db = db;
  }

  @GetMapping("/products/{id}")
  ResponseEntity<Database.Product> product(@PathVariable long id) {
    return ResponseEntity.ofNullable(shop.product(id));
  }

  @PutMapping("/products/{id}")
  void setPrice(@PathVariable long id, @RequestParam int price) {
    shop.setPrice(id, price);
  }

  /** The id is a string, since JavaScript would round the number. */
  @PostMapping("/products/{id}/orders")
  Map<String, String> buy(@PathVariable long id, @RequestParam String user) {
    return Map.of("order", Long.toString(shop.buy(id, user)));
  }

  @GetMapping("/totals")
  Database.Totals totals() {
    return db.totals();
  }
}
