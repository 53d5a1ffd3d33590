//go:build interop

package tlsconf

import (
	"crypto/tls"
	"os"
	"os/exec"
	"testing"
)

// makeStores follows the usual guides. The key is signed by an intermediate
// authority, so a handshake works only if the whole chain is read.
const makeStores = `
ec="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
openssl req -x509 $ec -subj /CN=root -keyout root.key -out root.pem
openssl req -x509 $ec -subj /CN=middle -CA root.pem -CAkey root.key -keyout middle.key -out middle.pem
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext basicConstraints=CA:false \
	-CA middle.pem -CAkey middle.key -keyout own.key -out own.pem
cat own.pem middle.pem root.pem >chain.pem

cat own.key chain.pem >pkcs8.pem
openssl rsa -traditional -in own.key | cat - chain.pem >pkcs1.pem
openssl pkcs8 -topk8 -passout pass:sécret -in own.key | cat - chain.pem >encrypted.pem
openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES -passout pass:sécret -in own.key | cat - chain.pem >3des.pem
openssl pkcs12 -export -passout pass:sécret -inkey own.key -in chain.pem -out openssl.p12
openssl pkcs12 -export -legacy -passout pass:secret -inkey own.key -in chain.pem -out legacy.p12
openssl pkcs12 -in legacy.p12 -legacy -passin pass:secret -nodes -out dumped.pem

keytool="keytool -J-XX:TieredStopAtLevel=1 -noprompt"
$keytool -importkeystore -srckeystore legacy.p12 -srcstorepass secret -destkeystore both.jks -deststoretype JKS -deststorepass sécret -destkeypass sécret -srcalias 1
$keytool -importcert -file root.pem -alias root -keystore both.jks -storepass sécret
$keytool -importcert -file root.pem -alias root -keystore trust.p12 -storepass secret
cp legacy.p12 both.p12
$keytool -importcert -file root.pem -alias root -keystore both.p12 -storepass secret
$keytool -genkeypair -keyalg RSA -dname CN=localhost -alias own -keystore selfsigned.jks -storepass secret
$keytool -exportcert -rfc -alias own -keystore selfsigned.jks -storepass secret -file selfsigned.pem

# Java loads each of these too. Go cannot use the brainpool curve, DSA, or a key under another password.
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:brainpoolP256r1 -nodes -subj /CN=odd -keyout odd.key -out odd.pem
openssl req -x509 $ec -subj /CN=negative -set_serial -5 -keyout negative.key -out negative.pem
openssl req -x509 $ec -subj /CN=localhost -set_serial -6 -CA negative.pem -CAkey negative.key -keyout - | cat - negative.pem >negative-chain.pem
cat odd.pem negative.pem root.pem >mixed.pem
openssl x509 -in root.pem -addtrust serverAuth -trustout -out trustout.pem
openssl pkcs8 -provider legacy -provider default -topk8 -v1 PBE-MD5-DES -passout pass:secret -in own.key | cat - chain.pem >des.pem
openssl pkcs8 -topk8 -scrypt -scrypt_N 16 -passout pass:secret -in own.key | cat - chain.pem >scrypt.pem
export="openssl pkcs12 -export -legacy -passout pass:secret -inkey own.key -in chain.pem"
$export -nomac -certpbe PBE-SHA1-RC2-128 -out nomac.p12
$export -macalg sha384 -keypbe PBE-SHA1-RC4-128 -certpbe PBE-SHA1-RC4-40 -out rc4.p12
$export -macalg sha224 -certpbe aes-128-cbc -nomaciter -out sha224.p12
openssl pkcs12 -export -passout pass: -inkey own.key -in chain.pem -out nopassword.p12
cp both.p12 many.p12
$keytool -importcert -file odd.pem -alias odd -keystore many.p12 -storepass secret
$keytool -genkeypair -keyalg DSA -dname CN=dsa -alias dsa -keystore many.p12 -storepass secret
cp both.jks many.jks
$keytool -importcert -file odd.pem -alias odd -keystore many.jks -storepass sécret
$keytool -genkeypair -keyalg EC -dname CN=other -alias 0 -keypass another -keystore many.jks -storepass sécret
`

func TestStoresAsKeytoolAndOpenSSLWriteThem(t *testing.T) {
	t.Chdir(t.TempDir())
	script := exec.CommandContext(t.Context(), "sh", "-ec", makeStores)
	script.Env = append(os.Environ(), "LC_ALL=C.UTF-8")
	if output, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	root := Store{Path: "root.pem"}
	ascii := func(path string) Store { return Store{Path: path, Password: "secret"} }
	accented := func(path string) Store { return Store{Path: path, Password: "sécret"} }
	for _, stores := range [][2]Store{
		{{Path: "pkcs8.pem"}, root},
		{{Path: "pkcs1.pem"}, root},
		{{Path: "dumped.pem"}, root},
		{accented("encrypted.pem"), root},
		{accented("3des.pem"), root},
		{accented("openssl.p12"), ascii("trust.p12")},
		{ascii("legacy.p12"), root},
		{accented("both.jks"), accented("both.jks")},
		{ascii("both.p12"), ascii("both.p12")},
		{ascii("selfsigned.jks"), {Path: "selfsigned.pem"}},
		{{Path: "negative-chain.pem"}, {Path: "mixed.pem"}},
		{ascii("des.pem"), {Path: "trustout.pem"}},
		{ascii("scrypt.pem"), root},
		{ascii("nomac.p12"), root},
		{ascii("rc4.p12"), root},
		{ascii("sha224.p12"), root},
		{{Path: "nopassword.p12"}, root},
		{ascii("many.p12"), ascii("many.p12")},
		{accented("many.jks"), accented("many.jks")},
	} {
		t.Run(stores[0].Path, func(t *testing.T) {
			source := load(t, Options{KeyStore: stores[0], TrustStore: stores[1], ClientAuth: tls.RequireAndVerifyClientCert, VerifyServer: true})
			_, err := handshake(t, source.Server(discard), source, "localhost")
			must(t, err)
		})
	}
}
