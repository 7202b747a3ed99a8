using System.Buffers.Binary;

namespace TcpKv.Engine.Edge.Tls;

/// <summary>Finds where TLS records end, so that <c>SslStream</c> gets only whole ones and never waits in the middle of one.</summary>
internal static class TlsRecord
{
    public const int MaxPlainBytes = 16 * 1024;
    public const int Incomplete = 0;
    public const int Invalid = -1;
    public const int HeaderBytes = 5;
    public const byte ChangeCipherSpec = 20;
    public const byte Alert = 21;
    public const byte Handshake = 22;

    private const byte ApplicationData = 23;
    private const byte Fatal = 2;
    private const int MaxBodyBytes = MaxPlainBytes + 2048;
    private const byte MajorVersion = 3;

    /// <summary>A fatal alert, as it is sent before encryption has begun.</summary>
    public static byte[] PlainAlert(TlsAlert alert) => [Alert, MajorVersion, 3, 0, 2, Fatal, (byte)alert];

    /// <summary>The size of the record that begins the input, or <see cref="Incomplete"/> or <see cref="Invalid"/>.</summary>
    public static int Measure(ReadOnlySpan<byte> input)
    {
        if (input is [< ChangeCipherSpec or > ApplicationData, ..] or [_, not MajorVersion, ..]) return Invalid;
        if (input.Length < HeaderBytes) return Incomplete;

        int bodyBytes = BinaryPrimitives.ReadUInt16BigEndian(input[3..]);
        if (bodyBytes > MaxBodyBytes) return Invalid;

        return HeaderBytes + bodyBytes <= input.Length ? HeaderBytes + bodyBytes : Incomplete;
    }
}

/// <summary>The alerts that we send or look for ourselves, by their numbers in RFC 5246.</summary>
internal enum TlsAlert : byte
{
    HandshakeFailure = 40,
    BadCertificate = 42,
    UnsupportedCertificate = 43,
    CertificateExpired = 45,
    UnknownCa = 48,
}
