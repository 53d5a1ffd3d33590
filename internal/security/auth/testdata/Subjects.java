import java.util.HexFormat;
import java.util.Scanner;
import javax.security.auth.x500.X500Principal;

/** Answers "spell HEX" with that subject's name, and "check NAME" with whether the name is valid. */
public class Subjects {
    public static void main(String[] args) {
        for (Scanner in = new Scanner(System.in); in.hasNextLine(); ) {
            String[] question = in.nextLine().split(" ", 2);
            if (question[0].equals("spell")) {
                System.out.println(new X500Principal(HexFormat.of().parseHex(question[1])).getName());
                continue;
            }
            try {
                new X500Principal(question[1]);
                System.out.println(question[1] + " true");
            } catch (IllegalArgumentException e) {
                System.out.println(question[1] + " false");
            }
        }
    }
}
