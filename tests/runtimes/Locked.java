import java.time.Instant;
import java.util.concurrent.Semaphore;

/** The service of `locked.c`, with a monitor for its lock. */
public class Locked {
    interface Body {
        void run() throws InterruptedException;
    }

    static final Object cache = new Object();
    static final Semaphore jobs = new Semaphore(0);
    static long requests;

    static long nowNs() {
        Instant now = Instant.now();
        return now.getEpochSecond() * 1_000_000_000 + now.getNano();
    }

    static void work() throws InterruptedException {
        Thread.sleep(2);
        synchronized (cache) {
            requests++;
        }
    }

    static void tick() throws InterruptedException {
        Thread.sleep(100);
        jobs.release();
    }

    static void refresh(boolean sleeps, int gapMs) throws InterruptedException {
        Thread.sleep(gapMs);
        long fromNs, heldNs;
        synchronized (cache) {
            fromNs = nowNs();
            long endNs = System.nanoTime() + 300_000_000;
            if (sleeps) Thread.sleep(300);
            while (System.nanoTime() < endNs) {}
            heldNs = nowNs() - fromNs;
        }
        System.out.println(new StringBuilder().append(fromNs).append(' ').append(heldNs));
    }

    static Thread start(String name, long times, Body body) {
        Thread thread = new Thread(() -> {
            try {
                for (long time = 0; time < times; time++) body.run();
            } catch (InterruptedException error) {
                throw new IllegalStateException(error);
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    public static void main(String[] arguments) throws Exception {
        for (int number = 0; number < 4; number++) {
            start("worker-" + number, Long.MAX_VALUE, Locked::work);
            start("spare-" + number, Long.MAX_VALUE, jobs::acquire);
        }
        start("ticker", Long.MAX_VALUE, Locked::tick);
        // The first call loads classes, which must not happen under the lock.
        nowNs();
        System.out.println("ready");
        System.in.read();
        Body refresh = () -> refresh(arguments[0].equals("asleep"), Integer.parseInt(arguments[1]));
        start("refresher", Integer.parseInt(arguments[2]), refresh).join();
        while (System.in.read() >= 0) {}
    }
}
