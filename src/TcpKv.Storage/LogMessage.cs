using System.Net;

namespace TcpKv.Storage;

/// <summary>A message from an ingest log.</summary>
public readonly struct LogMessage
{
    /// <summary>The 8 bytes that the producer gave it, read as little-endian.</summary>
    public ulong Id { get; init; }

    /// <summary>The payload. It stays valid, and shares an array with the messages that arrived in the same read.</summary>
    public ReadOnlyMemory<byte> Payload { get; init; }

    /// <summary>The producer's address and port; <c>[::]:0</c> if it had none.</summary>
    public IPEndPoint Sender { get; init; }

    /// <summary>When the server received it, in UTC.</summary>
    public DateTime ReceivedAt { get; init; }

    /// <summary>The position just after this message. Save it once the message has been dealt with.</summary>
    public LogPosition Position { get; init; }
}
