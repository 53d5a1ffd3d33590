import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.RetryNTimes;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.Watcher.Event.KeeperState;
import org.apache.zookeeper.ZooDefs.Ids;
import org.apache.zookeeper.ZooKeeper;

/**
 * On each server of the arguments, keeps 64 versioned writes and reads in flight with ZooKeeper's own client, and takes
 * turns at a lock with Curator, which may not retry. Any error or change of state ends the program with status 1.
 *
 * <p>Each line of input waits for more progress, and "finish" ends the run.
 */
public class SteadyWork {
    static final int PAIRS = 32, TIMEOUT_MILLIS = 30_000;
    static final List<AtomicInteger> writes = new ArrayList<>(), turns = new ArrayList<>();
    static final AtomicInteger holders = new AtomicInteger();

    public static void main(String[] servers) throws Exception {
        for (String server : servers) {
            startWrites(server, "/java" + writes.size());
            startLock(server);
        }
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; System.out.println("went on")) {
            awaitMore(writes, 2 * PAIRS);
            awaitMore(turns, 2);
            if (line.equals("finish")) {
                System.out.println("Java made " + writes + " writes and Curator took " + turns + " turns with no change of state");
                Runtime.getRuntime().halt(0);
            }
        }
    }

    static void require(boolean holds, String otherwise) {
        if (!holds) {
            System.out.println("failed: " + otherwise);
            Runtime.getRuntime().halt(1);
        }
    }

    static void awaitMore(List<AtomicInteger> counts, int more) throws InterruptedException {
        for (AtomicInteger count : counts) {
            for (int goal = count.get() + more; count.get() < goal; ) {
                Thread.sleep(2);
            }
        }
    }

    static void startWrites(String server, String path) throws Exception {
        CountDownLatch connected = new CountDownLatch(1);
        ZooKeeper client = new ZooKeeper(server, TIMEOUT_MILLIS, event -> {
            require(event.getState() == KeeperState.SyncConnected && connected.getCount() == 1, "state " + event.getState());
            connected.countDown();
        });
        connected.await();
        client.create(path, null, Ids.OPEN_ACL_UNSAFE, CreateMode.EPHEMERAL);
        AtomicInteger done = new AtomicInteger();
        writes.add(done);
        synchronized (done) {
            for (int version = 0; version < PAIRS; version++) {
                sendPair(client, path, version, done);
            }
        }
    }

    static void sendPair(ZooKeeper client, String path, int version, AtomicInteger done) {
        client.setData(path, null, version, (code, p, context, stat) -> require(code == 0, "setData ended in " + code), null);
        client.getData(path, false, (code, p, context, data, stat) -> {
            require(code == 0 && stat.getVersion() == version + 1, "getData ended in " + code + " with " + stat);
            synchronized (done) {
                done.incrementAndGet();
                sendPair(client, path, version + PAIRS, done);
            }
        }, null);
    }

    static void startLock(String server) throws Exception {
        CuratorFramework client = CuratorFrameworkFactory.newClient(server, TIMEOUT_MILLIS, TIMEOUT_MILLIS, new RetryNTimes(0, 0));
        client.getConnectionStateListenable().addListener((c, state) -> require(state == ConnectionState.CONNECTED, "state " + state));
        client.start();
        client.blockUntilConnected();
        AtomicInteger taken = new AtomicInteger();
        turns.add(taken);
        InterProcessMutex lock = new InterProcessMutex(client, "/lock");
        new Thread(() -> {
            try {
                while (true) {
                    lock.acquire();
                    require(holders.incrementAndGet() == 1, "two hold the lock");
                    taken.incrementAndGet();
                    holders.decrementAndGet();
                    lock.release();
                }
            } catch (Exception error) {
                require(false, error.toString());
            }
        }).start();
    }
}
