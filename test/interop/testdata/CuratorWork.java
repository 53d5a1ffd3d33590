import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.atomic.DistributedAtomicLong;
import org.apache.curator.framework.recipes.barriers.DistributedBarrier;
import org.apache.curator.framework.recipes.barriers.DistributedDoubleBarrier;
import org.apache.curator.framework.recipes.cache.ChildData;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.cache.PathChildrenCache;
import org.apache.curator.framework.recipes.cache.TreeCache;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.queue.DistributedQueue;
import org.apache.curator.framework.recipes.queue.QueueBuilder;
import org.apache.curator.framework.recipes.queue.QueueConsumer;
import org.apache.curator.framework.recipes.queue.QueueSerializer;
import org.apache.curator.framework.recipes.shared.SharedCount;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.RetryForever;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.client.HostProvider;

/**
 * Runs Curator's recipes on three sessions at once, while a test kills servers. The argument is a connect string.
 *
 * <p>Each line of input asks for more progress from every recipe, and "finish" for the final checks.
 * A broken promise ends the program with status 1.
 */
@SuppressWarnings("deprecation") // The older caches are still widely used.
public class CuratorWork {
    static final int PATIENCE_SECONDS = 60;
    static final List<CuratorFramework> clients = new ArrayList<>();
    static final List<Thread> threads = new ArrayList<>();
    static final Map<String, AtomicInteger> progress = new ConcurrentHashMap<>();
    static final AtomicInteger suspensions = new AtomicInteger();
    static volatile boolean finishing;

    interface Step {
        void run() throws Exception;
    }

    public static void main(String[] args) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        // One session starts on each server, so the leader's death always takes a connection with it.
        String[] servers = args[0].split(",");
        for (String server : servers) {
            clients.add(connect(server, args[0]));
        }
        // Each recipe starts its work and returns its final check.
        List<Step> checks = List.of(mutex(), readWriteLock(), leaderLatch(), caches(), counters(), barrier(), queue());

        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("started");
        for (int round = 0; !input.readLine().equals("finish"); round++) {
            for (var recipe : progress.entrySet()) {
                int goal = recipe.getValue().get() + 5;
                await(recipe.getKey() + " to go on", () -> recipe.getValue().get() >= goal);
            }
            doubleBarrier("/meeting" + round);
            System.out.println("went on");
        }
        finishing = true;
        for (Thread thread : threads) {
            await(thread.getName() + " to end", () -> !thread.isAlive());
        }
        for (Step check : checks) {
            check.run();
        }
        require(suspensions.get() > 0, "no session lost its connection");
        System.out.println("all done: " + progress + " through " + suspensions + " lost connections");
        System.exit(0);
    }

    static CuratorFramework connect(String first, String all) throws Exception {
        CuratorFramework client = CuratorFrameworkFactory.builder()
                .connectString(all).ensembleTracker(false)
                .zookeeperFactory((servers, timeout, watcher, readOnly) -> new ZooKeeper(
                        servers, timeout, watcher, readOnly, new InTurn(first, servers)))
                .sessionTimeoutMs(PATIENCE_SECONDS * 1000).retryPolicy(new RetryForever(20)).build();
        client.getConnectionStateListenable().addListener((c, state) -> {
            if (state == ConnectionState.SUSPENDED) {
                suspensions.incrementAndGet();
            } else if (state == ConnectionState.LOST) {
                System.out.println("a session was lost");
                Runtime.getRuntime().halt(1);
            }
        });
        client.start();
        require(client.blockUntilConnected(PATIENCE_SECONDS, TimeUnit.SECONDS), "no connection to " + first);
        return client;
    }

    /** Tries the servers in turn from a chosen one, where ZooKeeper's own provider shuffles them. */
    static class InTurn implements HostProvider {
        final List<String> servers;
        int next;

        InTurn(String first, String all) {
            servers = List.of(all.split(","));
            next = servers.indexOf(first);
        }

        public int size() { return servers.size(); }

        public InetSocketAddress next(long spinDelay) {
            String[] hostAndPort = servers.get(next++ % size()).split(":");
            return new InetSocketAddress(hostAndPort[0], Integer.parseInt(hostAndPort[1]));
        }

        public void onConnected() {}

        public boolean updateServerList(Collection<InetSocketAddress> list, InetSocketAddress current) {
            return false;
        }
    }

    static void require(boolean promise, String otherwise) {
        if (!promise) {
            throw new AssertionError(otherwise);
        }
    }

    static void await(String what, Callable<Boolean> done) throws Exception {
        // Sooner than the test gives up on this program, so that it shows what was awaited.
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(PATIENCE_SECONDS * 3 / 4);
        while (!done.call()) {
            require(System.nanoTime() < deadline, "gave up waiting for " + what);
            Thread.sleep(5);
        }
    }

    static Thread spawn(String name, Step work) {
        Thread thread = new Thread(() -> {
            try {
                work.run();
            } catch (Exception e) {
                throw new AssertionError(name, e);
            }
        }, name);
        thread.start();
        return thread;
    }

    /** Repeats step on a thread of its own, and returns the count of the steps of that name. */
    static AtomicInteger repeat(String name, Step step) {
        AtomicInteger count = progress.computeIfAbsent(name, n -> new AtomicInteger());
        threads.add(spawn(name, () -> {
            while (!finishing) {
                step.run();
                count.incrementAndGet();
                Thread.sleep(10);
            }
        }));
        return count;
    }

    static void locked(InterProcessLock lock, Step step) throws Exception {
        require(lock.acquire(PATIENCE_SECONDS, TimeUnit.SECONDS), "a lock was never granted");
        step.run();
        lock.release();
    }

    /** A write brings the session's server up to date. */
    static void catchUp(CuratorFramework client) throws Exception { client.setData().forPath("/"); }

    static byte[] bytes(int n) { return Integer.toString(n).getBytes(StandardCharsets.UTF_8); }

    static int number(byte[] data) { return Integer.parseInt(new String(data, StandardCharsets.UTF_8)); }

    /** Only the lock prevents a lost update, since the write names no version. */
    static Step mutex() throws Exception {
        clients.get(0).create().forPath("/guarded", bytes(0));
        for (CuratorFramework client : clients) {
            InterProcessMutex lock = new InterProcessMutex(client, "/mutex");
            repeat("mutex", () -> locked(lock, () -> client.setData().forPath("/guarded", bytes(number(client.getData().forPath("/guarded")) + 1))));
        }
        return () -> await("the guarded count", () -> number(clients.get(0).getData().forPath("/guarded")) == progress.get("mutex").get());
    }

    static Step readWriteLock() {
        final int writer = 1000;
        AtomicInteger inside = new AtomicInteger();
        for (CuratorFramework client : clients) {
            InterProcessReadWriteLock lock = new InterProcessReadWriteLock(client, "/shared");
            boolean writes = client == clients.get(0);
            int weight = writes ? writer : 1;
            repeat(writes ? "write lock" : "read lock", () -> locked(writes ? lock.writeLock() : lock.readLock(), () -> {
                require(inside.addAndGet(weight) <= writer, "a reader and a writer hold the lock together");
                client.checkExists().forPath("/");
                inside.addAndGet(-weight);
            }));
        }
        return () -> await("the lock's container to be swept", () -> clients.get(0).checkExists().forPath("/shared") == null);
    }

    /** Each leader resigns and stands again. A latch gives up the lead while its connection is down. */
    static Step leaderLatch() throws Exception {
        List<LeaderLatch> latches = new ArrayList<>();
        for (CuratorFramework client : clients) {
            latches.add(new LeaderLatch(client, "/latch"));
            latches.get(latches.size() - 1).start();
        }
        Callable<Boolean> led = () -> {
            long leaders = latches.stream().filter(LeaderLatch::hasLeadership).count();
            require(leaders <= 1, leaders + " leaders at once");
            return leaders == 1;
        };
        repeat("leader latch", () -> {
            await("a leader", led);
            for (int i = 0; i < latches.size(); i++) {
                if (latches.get(i).hasLeadership()) {
                    latches.get(i).close();
                    latches.set(i, new LeaderLatch(clients.get(i), "/latch"));
                    latches.get(i).start();
                    break;
                }
            }
        });
        return () -> await("a leader", led);
    }

    static Step caches() throws Exception {
        CuratorFramework writer = clients.get(0);
        writer.create().forPath("/cached");
        List<Callable<Map<String, Integer>>> views = new ArrayList<>();
        Function<Stream<ChildData>, Map<String, Integer>> contents = nodes -> nodes
                .filter(node -> !node.getPath().equals("/cached") && node.getData() != null)
                .collect(Collectors.toMap(ChildData::getPath, node -> number(node.getData())));
        for (CuratorFramework client : clients) {
            CuratorCache recursive = CuratorCache.build(client, "/cached");
            PathChildrenCache children = new PathChildrenCache(client, "/cached", true);
            TreeCache tree = new TreeCache(client, "/cached");
            recursive.start();
            children.start();
            tree.start();
            views.add(() -> contents.apply(recursive.stream()));
            views.add(() -> contents.apply(children.getCurrentData().stream()));
            views.add(() -> contents.apply(tree.getCurrentChildren("/cached").values().stream()));
        }
        // Nothing is deleted until the end: CuratorCache misses a deletion while it is disconnected, on any server.
        Map<String, Integer> written = new ConcurrentHashMap<>();
        AtomicInteger serial = new AtomicInteger();
        repeat("caches", () -> {
            int value = serial.incrementAndGet();
            String path = "/cached/n" + value % 20;
            writer.create().orSetData().forPath(path, bytes(value));
            written.put(path, value);
        });
        Step converge = () -> {
            for (var view : views) {
                await("cache " + views.indexOf(view) + " to hold " + written, () -> view.call().equals(written));
            }
        };
        return () -> {
            converge.run();
            writer.delete().forPath("/cached/n1");
            written.remove("/cached/n1");
            converge.run();
        };
    }

    /** An increment whose reply is lost may be counted twice, or reported as failed. */
    static Step counters() throws Exception {
        AtomicInteger increments = new AtomicInteger();
        Set<Long> granted = ConcurrentHashMap.newKeySet();
        List<SharedCount> shared = new ArrayList<>();
        for (CuratorFramework client : clients) {
            DistributedAtomicLong counter = new DistributedAtomicLong(client, "/counter", new RetryForever(1));
            repeat("counter", () -> {
                var result = counter.increment();
                require(result.succeeded() && granted.add(result.postValue()), "an increment failed, or repeated a value");
            });
            shared.add(new SharedCount(client, "/count", 0));
            shared.get(shared.size() - 1).start();
        }
        repeat("shared count", () -> shared.get(0).setCount(increments.incrementAndGet()));
        return () -> {
            catchUp(clients.get(0));
            long total = new DistributedAtomicLong(clients.get(0), "/counter", new RetryForever(1)).get().postValue();
            require(total >= granted.size() && total <= granted.size() + suspensions.get(), total + " after " + granted.size() + " increments");
            for (SharedCount count : shared) {
                await("the shared count", () -> count.getCount() == increments.get());
            }
        };
    }

    /** Sessions wait at the barrier through every fault, and pass only once it is removed. */
    static Step barrier() throws Exception {
        DistributedBarrier gate = new DistributedBarrier(clients.get(0), "/gate");
        gate.setBarrier();
        AtomicInteger passed = new AtomicInteger();
        for (CuratorFramework client : clients) {
            spawn("barrier", () -> {
                catchUp(client);
                new DistributedBarrier(client, "/gate").waitOnBarrier();
                passed.incrementAndGet();
            });
        }
        return () -> {
            require(passed.get() == 0, passed + " passed the barrier too early");
            gate.removeBarrier();
            await("everyone to pass the barrier", () -> passed.get() == clients.size());
        };
    }

    /** This recipe gives up when a connection is lost, so it runs between the faults. */
    static void doubleBarrier(String path) throws Exception {
        AtomicInteger arrived = new AtomicInteger(), leaving = new AtomicInteger(), left = new AtomicInteger();
        for (CuratorFramework client : clients) {
            catchUp(client);
            spawn("double barrier", () -> {
                DistributedDoubleBarrier meeting = new DistributedDoubleBarrier(client, path, clients.size());
                arrived.incrementAndGet();
                meeting.enter();
                require(arrived.get() == clients.size(), "entered the double barrier too early");
                leaving.incrementAndGet();
                await("everyone to enter", () -> leaving.get() == clients.size());
                meeting.leave();
                left.incrementAndGet();
            });
        }
        await("everyone to leave the double barrier", () -> left.get() == clients.size());
    }

    /** With a lock path, the queue promises each item at least once. */
    static Step queue() throws Exception {
        Set<Integer> consumed = ConcurrentHashMap.newKeySet();
        QueueSerializer<Integer> serializer = new QueueSerializer<>() {
            public byte[] serialize(Integer item) { return bytes(item); }

            public Integer deserialize(byte[] data) { return number(data); }
        };
        QueueConsumer<Integer> consumer = new QueueConsumer<>() {
            public void consumeMessage(Integer item) { consumed.add(item); }

            public void stateChanged(CuratorFramework client, ConnectionState state) {}
        };
        List<DistributedQueue<Integer>> queues = new ArrayList<>();
        for (CuratorFramework client : clients) {
            queues.add(QueueBuilder.builder(client, consumer, serializer, "/queue").lockPath("/queue-locks").putInBackground(false).buildQueue());
            queues.get(queues.size() - 1).start();
        }
        AtomicInteger serial = new AtomicInteger();
        repeat("queue", () -> queues.get(serial.get() % queues.size()).put(serial.getAndIncrement()));
        // A consumer that loses the reply to its lock's create takes the lock for another's, and never frees it.
        AtomicInteger orphans = new AtomicInteger();
        return () -> await("every item", () -> {
            for (String name : clients.get(0).getChildren().forPath("/queue-locks")) {
                var lock = clients.get(0).checkExists().forPath("/queue-locks/" + name);
                if (lock != null && System.currentTimeMillis() - lock.getCtime() > 3000) {
                    require(orphans.incrementAndGet() <= suspensions.get(), "more locks were orphaned than connections lost");
                    System.out.println("freeing the orphaned lock " + name);
                    clients.get(0).delete().quietly().forPath("/queue-locks/" + name);
                    queues.get(0).put(serial.getAndIncrement()); // Consumers look again only when the queue changes.
                }
            }
            return consumed.equals(IntStream.range(0, serial.get()).boxed().collect(Collectors.toSet()));
        });
    }
}
