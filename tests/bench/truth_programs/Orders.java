import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;

/** Interface calls, allocation and array copies, once all of them have been compiled. */
public class Orders {
    static final Map<String, Integer> totals = new HashMap<>();
    static volatile long handled;

    static void handle(int id) {
        totals.merge(new StringBuilder("order ").append(id % 100).toString(), id, Integer::sum);
    }

    public static void main(String[] arguments) {
        // A branch in the loop that is first taken late would send it back to the interpreter.
        new Thread(() -> {
            while (handled < 5000000) LockSupport.parkNanos(10000000);
            System.out.println("ready");
        }).start();
        for (;;) handle((int) ++handled);
    }
}
