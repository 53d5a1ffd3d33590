import java.io.IOException;
import java.io.UncheckedIOException;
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
import org.apache.zookeeper.server.quorum.Follower;
import org.apache.zookeeper.server.quorum.Observer;
import org.apache.zookeeper.server.quorum.QuorumPeer;
import org.apache.zookeeper.server.quorum.QuorumPeerMain;

/**
 * Runs Java ZooKeeper as an ensemble's member, and steers it clear of four faults in 3.8.0.
 * It wakes and delays threads, and has a sync that broke off end as any other role does.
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

    // A learner whose sync breaks off after NEWLEADER keeps its commit thread, and does not replay what it
    // has logged. It then asks for those txns again, and logs them twice. A Java leader under load often
    // breaks a sync there, by committing an open proposal (ZOOKEEPER-4394).
    private static void endBrokenSync(ZKDatabase database) {
        List<CommitProcessor> committers = threads(CommitProcessor.class);
        committers.forEach(CommitProcessor::shutdown);
        try {
            if (!committers.isEmpty() && database.isInitialized()) {
                database.fastForwardDataBase();
            }
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    private static <T extends Thread> List<T> threads(Class<T> kind) {
        Thread[] threads = new Thread[2 * Thread.activeCount()];
        return Arrays.stream(threads, 0, Thread.enumerate(threads)).filter(kind::isInstance).map(kind::cast).toList();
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

            @Override
            protected void setFollower(Follower follower) {
                endBrokenSync(getZkDb());
                super.setFollower(follower);
            }

            @Override
            protected void setObserver(Observer observer) {
                endBrokenSync(getZkDb());
                super.setObserver(observer);
            }
        };
    }
}
