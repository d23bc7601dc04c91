package shop;

import jakarta.servlet.http.HttpSession;
import java.util.concurrent.atomic.AtomicInteger;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

/** An ordinary application that knows nothing of Seawall. It keeps its products and its logins in Redis. */
@SpringBootApplication
@EnableCaching
@RestController
public class Shop {
  private final AtomicInteger queries = new AtomicInteger();

  public static void main(String[] args) {
    SpringApplication.run(Shop.class, args);
  }

  /** The pause stands for a slow database. */
  @GetMapping("/product/{id}")
  @Cacheable("product")
  public String product(@PathVariable long id) throws InterruptedException {
    queries.incrementAndGet();
    Thread.sleep(500);
    return "Product " + id + "\n";
  }

  /** Says how many queries have run since it was last asked. */
  @GetMapping("/queries")
  public String queries() {
    return "database queries: " + queries.getAndSet(0) + "\n";
  }

  @GetMapping(path = "/login/{user}", produces = "text/plain")
  public String login(@PathVariable String user, HttpSession session) {
    session.setAttribute("user", user);
    return whoami(session);
  }

  @GetMapping(path = "/whoami", produces = "text/plain")
  public String whoami(HttpSession session) {
    return "signed in as: " + session.getAttribute("user") + "\n";
  }
}
