import java.util.Scanner;
import java.util.TreeSet;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.ZooDefs;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.client.ZKClientConfig;

/**
 * Opens a session for each line of input, which is an address and KEY=VALUE client settings. It creates a node that
 * only its creator may use, reads it back, and prints that node's ACL.
 */
public class SecureLogin {
    public static void main(String[] args) throws Exception {
        for (Scanner in = new Scanner(System.in); in.hasNextLine(); ) {
            String[] words = in.nextLine().split(" ");
            ZKClientConfig config = new ZKClientConfig();
            for (int i = 1; i < words.length; i++) {
                String[] setting = words[i].split("=", 2);
                config.setProperty("zookeeper." + setting[0], setting[1]);
            }
            try (ZooKeeper client = new ZooKeeper(words[0], 60_000, event -> {}, config)) {
                System.out.println("outcome: " + work(client) + ";");
            }
        }
    }

    static String work(ZooKeeper client) throws InterruptedException {
        byte[] data = new byte[300_000]; // Many TLS records.
        new java.util.Random(1).nextBytes(data);
        try {
            String path = client.create("/secure", data, ZooDefs.Ids.CREATOR_ALL_ACL, CreateMode.PERSISTENT_SEQUENTIAL);
            if (!java.util.Arrays.equals(client.getData(path, false, null), data)) {
                return "wrong data";
            }
            TreeSet<String> owners = new TreeSet<>();
            client.getACL(path, null).forEach(entry -> owners.add(entry.getId().getScheme() + ":" + entry.getId().getId()));
            return String.join(" ", owners);
        } catch (KeeperException.ConnectionLossException | KeeperException.AuthFailedException
                | KeeperException.SessionClosedRequireAuthException e) {
            return "refused";
        } catch (KeeperException e) {
            return e.code().name();
        }
    }
}
