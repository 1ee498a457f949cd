"""Kafka's jars from Maven Central, fetched on first use."""

import os
import re
import shutil
import ssl
import subprocess
import tempfile
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from placelog.stack.cache import cache_dir, cached, say
from placelog.stack.errors import StackError, last_lines
from placelog.stack.programs import prefix

KAFKA_VERSION = "4.1.2"

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>placelog</groupId><artifactId>stack</artifactId><version>0</version><packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
"""
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_PEM_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)
# Java reads a store's certificates only when given a password. They are public, so it guards nothing.
_TRUST_STORE_PASSWORD = "changeit"


def java_home() -> Path:
    return prefix("java") / "lib" / "jvm"


def kafka_jars() -> Path:
    """The directory that holds the broker's jar and all that it needs."""
    return cached(cache_dir() / f"kafka-{KAFKA_VERSION}", _fetch_kafka) / "jars"


def _fetch_kafka(entry: Path) -> None:
    home = java_home()
    # A new name each time, since the Maven of an interrupted fetch may still be writing to the last one.
    work = Path(tempfile.mkdtemp(dir=entry))
    (work / "pom.xml").write_text(_POM)
    options = ["-XX:TieredStopAtLevel=1", *_trust_options(work), os.environ.get("MAVEN_OPTS", "")]
    say(f"Fetching Kafka {KAFKA_VERSION} from Maven Central")
    command = [
        str(prefix("java") / "bin" / "mvn"),
        "--batch-mode",
        "-Dmaven.repo.local=repository",
        "-Daether.dependencyCollector.impl=bf",
        "-DoutputDirectory=jars",
        _COPY_JARS,
    ]
    environment = os.environ | {"JAVA_HOME": str(home), "MAVEN_OPTS": " ".join(options)}
    with subprocess.Popen(
        command, cwd=work, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as maven:
        try:
            errors = _show_progress(maven.stdout or ())
        except BaseException:
            maven.kill()
            raise
    if maven.returncode != 0:
        raise StackError(
            f"Cannot fetch Kafka {KAFKA_VERSION} from Maven Central. Check the network; a proxy or mirror goes in "
            f"~/.m2/settings.xml, and its CA in SSL_CERT_FILE. Maven said:\n{last_lines(''.join(errors[:3]))}"
        )
    (work / "jars").rename(entry / "jars")
    shutil.rmtree(work)


def _show_progress(output: Iterable[str]) -> list[str]:
    """Count Maven's downloads aloud, and return its complaints."""
    complaints = []
    files = 0
    for line in output:
        if "Downloaded from" in line:
            files += 1
            if files % 50 == 0:
                say(f"  {files} files so far")
        elif not line.startswith("[INFO]"):
            complaints.append(re.sub(r"//[^/@\s]+@", "//", line))  # a mirror's URL may hold a password
    return complaints


def _trust_options(work: Path) -> list[str]:
    """Make Java trust what Python trusts: it ignores both SSL_CERT_FILE and the system's bundle."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, pkcs12

    bundle = ssl.get_default_verify_paths().cafile
    certificates: list[pkcs12.PKCS12Certificate] = []
    for pem in _PEM_CERTIFICATE.findall(Path(bundle).read_bytes() if bundle else b""):
        # System bundles hold a few old roots that break today's rules.
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            alias = f"ca-{len(certificates)}".encode()
            certificates.append(pkcs12.PKCS12Certificate(x509.load_pem_x509_certificate(pem), alias))
    if not certificates:
        return []
    encryption = BestAvailableEncryption(_TRUST_STORE_PASSWORD.encode())
    (work / "trust.p12").write_bytes(pkcs12.serialize_java_truststore(certificates, encryption))
    return ["-Djavax.net.ssl.trustStore=trust.p12", f"-Djavax.net.ssl.trustStorePassword={_TRUST_STORE_PASSWORD}"]
