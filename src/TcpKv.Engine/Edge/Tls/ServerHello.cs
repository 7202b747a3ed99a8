using System.Buffers;
using System.Buffers.Binary;

namespace TcpKv.Engine.Edge.Tls;

/// <summary>What our own hello tells the client. <c>SslStream</c> doesn't say whether a session was resumed, but this message is in plain text.</summary>
internal readonly record struct ServerHello(bool IsTls13, bool IsResumed)
{
    private const byte MessageType = 2;
    private const int MessageHeaderBytes = 4;
    private const int VersionAndRandomBytes = 34;
    private const int CipherAndCompressionBytes = 3;
    private const int PreSharedKey = 41;
    private const int SupportedVersions = 43;

    /// <summary>Null if the flight doesn't begin with a hello.</summary>
    /// <param name="flight">Whole records that the TLS library wrote, so their form can be trusted.</param>
    public static ServerHello? Read(ReadOnlySpan<byte> flight)
    {
        if (flight is not [TlsRecord.Handshake, _, _, _, _, MessageType, ..]) return null;

        // A client may ask for small records, and the hello then takes several.
        var messages = new ArrayBufferWriter<byte>();
        for (; flight is [TlsRecord.Handshake, ..] && TlsRecord.Measure(flight) is > 0 and int length; flight = flight[length..])
            messages.Write(flight[TlsRecord.HeaderBytes..length]);

        ReadOnlySpan<byte> hello = messages.WrittenSpan;
        hello = hello.Slice(MessageHeaderBytes, BinaryPrimitives.ReadUInt16BigEndian(hello[2..]))[VersionAndRandomBytes..];
        int sessionIdBytes = hello[0];
        ReadOnlySpan<byte> extensions = hello[(1 + sessionIdBytes + CipherAndCompressionBytes)..];

        // TLS 1.2 skips the certificates when it resumes, and begins to encrypt in this same flight.
        return Contains(extensions, SupportedVersions)
            ? new(IsTls13: true, IsResumed: Contains(extensions, PreSharedKey))
            : new(IsTls13: false, IsResumed: flight is [TlsRecord.ChangeCipherSpec, ..]);
    }

    // After the list's own length, each extension is a type, a length and that many bytes.
    private static bool Contains(ReadOnlySpan<byte> extensions, int type)
    {
        for (int at = 2; at < extensions.Length; at += 4 + BinaryPrimitives.ReadUInt16BigEndian(extensions[(at + 2)..]))
        {
            if (BinaryPrimitives.ReadUInt16BigEndian(extensions[at..]) == type) return true;
        }
        return false;
    }
}
