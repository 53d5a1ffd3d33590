import java.io.IOException;
import java.lang.reflect.Field;
import java.util.Arrays;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import javax.security.sasl.SaslException;
import org.apache.zookeeper.server.SyncRequestProcessor;
import org.apache.zookeeper.server.ZKDatabase;
import org.apache.zookeeper.server.quorum.CommitProcessor;
import org.apache.zookeeper.server.quorum.QuorumPeer;
import org.apache.zookeeper.server.quorum.QuorumPeerMain;

/**
 * Runs Java ZooKeeper as an ensemble's member, and steers it clear of three races in 3.8.0.
 * It only wakes and delays threads, so every run is one that the plain server could have had.
 */
public final class Member extends QuorumPeerMain {
    private static final long WAKE_EVERY_MILLIS = 250, PATIENCE_MILLIS = 10_000;

    public static void main(String[] args) {
        Executors.newSingleThreadScheduledExecutor()
            .scheduleWithFixedDelay(Member::wakeCommitThreads, 0, WAKE_EVERY_MILLIS, TimeUnit.MILLISECONDS);
        try {
            new Member().initializeAndRun(args);
        } catch (Throwable refusal) {
            refusal.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    // The commit thread looks at its queues before it takes its lock, so it can sleep through a
    // commit until the next request. Real clients' pings provide one, but test clients do not ping.
    private static void wakeCommitThreads() {
        for (Thread thread : threads(CommitProcessor.class)) {
            synchronized (thread) {
                thread.notifyAll();
            }
        }
    }

    // A member that leaves its role replays the end of its log without waiting for two threads. The
    // commit thread then changes the tree meanwhile, which shows as a digest mismatch, and the log
    // thread appends txns that the next leader sends again (ZOOKEEPER-4712).
    private static void awaitWriters() throws IOException {
        try {
            for (Thread committer : threads(CommitProcessor.class)) {
                committer.join(PATIENCE_MILLIS);
            }
            Field queue = SyncRequestProcessor.class.getDeclaredField("queuedRequests");
            queue.setAccessible(true);
            for (Thread logger : threads(SyncRequestProcessor.class)) {
                while (logger.isAlive() && !(((Queue<?>) queue.get(logger)).isEmpty() && logger.getState() == Thread.State.WAITING)) {
                    logger.join(1);
                }
            }
        } catch (InterruptedException | ReflectiveOperationException failure) {
            throw new IOException(failure);
        }
    }

    private static List<Thread> threads(Class<? extends Thread> kind) {
        Thread[] threads = new Thread[2 * Thread.activeCount()];
        return Arrays.stream(threads, 0, Thread.enumerate(threads)).filter(kind::isInstance).toList();
    }

    @Override
    protected QuorumPeer getQuorumPeer() throws SaslException {
        return new QuorumPeer() {
            @Override
            public void setZKDatabase(ZKDatabase unused) {
                super.setZKDatabase(new ZKDatabase(getTxnFactory()) {
                    @Override
                    public long fastForwardDataBase() throws IOException {
                        awaitWriters();
                        return super.fastForwardDataBase();
                    }
                });
            }
        };
    }
}
