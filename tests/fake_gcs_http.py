"""The fake bucket's server: plain HTTP, and TLS inside a proxy tunnel that ends here."""

import datetime
import http.server
import ssl
import sys

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Server(http.server.ThreadingHTTPServer):
    """`answer(method, target, headers, body)` gives status, headers, body and whether to drop."""

    request_queue_size = 256

    def __init__(self, answer, certificate):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.tls = answer, _self_signed(certificate)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # Clients hang up, and tests kill them.
            super().handle_error(request, client_address)


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as tunnel:
            _Handler(tunnel, self.client_address, self.server)
        self.close_connection = True

    def serve(self):
        request = (self.command, self.path, self.headers, self._body())
        status, headers, reply, drop = self.server.answer(*request)
        reply = b"" if status == 304 else reply
        self.send_response(status)
        for key, value in {**headers, "Content-Length": len(reply)}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply[: len(reply) // 2] if drop else reply)
        self.close_connection |= drop

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

    def _body(self):
        # TensorFlow sends chunks together with a length; the chunks are the truth.
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self._exactly(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while not chunks or chunks[-1]:
            size = self.rfile.readline().strip()
            chunks.append(self._exactly(int(size or "1", 16) + 2)[:-2])
        return b"".join(chunks)

    def _exactly(self, count):
        content = self.rfile.read(count)
        if len(content) < count:
            raise ConnectionResetError  # A killed client's upload must leave no object.
        return content

    def log_message(self, *_):
        pass


def _self_signed(path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=fake-gcs")
    hosts = [x509.DNSName(f"{host}.googleapis.com") for host in ("www", "storage")]
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(certificate.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context
