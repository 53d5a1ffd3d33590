import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import javax.security.sasl.SaslException;
import org.apache.zookeeper.server.ZKDatabase;
import org.apache.zookeeper.server.quorum.CommitProcessor;
import org.apache.zookeeper.server.quorum.QuorumPeer;
import org.apache.zookeeper.server.quorum.QuorumPeerMain;

/**
 * Runs Java ZooKeeper as an ensemble's member, and steers its commit thread clear of two races in 3.8.0.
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

    // The thread looks at its queues before it takes its lock, so it can sleep through a commit
    // until the next request. Real clients' pings provide one, but test clients do not ping.
    private static void wakeCommitThreads() {
        for (Thread thread : commitThreads()) {
            synchronized (thread) {
                thread.notifyAll();
            }
        }
    }

    // A member that leaves its role replays the end of its log without waiting for the thread.
    // Both then change the tree at once, which shows as a digest mismatch.
    private static void awaitCommitThreads() throws IOException {
        try {
            for (Thread thread : commitThreads()) {
                thread.join(PATIENCE_MILLIS);
            }
        } catch (InterruptedException interruption) {
            throw new IOException(interruption);
        }
    }

    private static List<Thread> commitThreads() {
        Thread[] threads = new Thread[2 * Thread.activeCount()];
        return Arrays.stream(threads, 0, Thread.enumerate(threads)).filter(CommitProcessor.class::isInstance).toList();
    }

    @Override
    protected QuorumPeer getQuorumPeer() throws SaslException {
        return new QuorumPeer() {
            @Override
            public void setZKDatabase(ZKDatabase unused) {
                super.setZKDatabase(new ZKDatabase(getTxnFactory()) {
                    @Override
                    public long fastForwardDataBase() throws IOException {
                        awaitCommitThreads();
                        return super.fastForwardDataBase();
                    }
                });
            }
        };
    }
}
