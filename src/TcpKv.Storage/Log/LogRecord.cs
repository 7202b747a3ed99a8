using System.Buffers.Binary;
using System.IO.Hashing;
using System.Net;
using TcpKv.Wire;

namespace TcpKv.Storage.Log;

/// <summary>
/// One record of the log: a header, then the messages of one receive exactly as they came off the wire.
/// docs/ingest-log.md gives the layout.
/// </summary>
internal readonly ref struct LogRecord(ReadOnlySpan<byte> bytes)
{
    public const int HeaderSize = 46;

    private const int LengthAt = 4;
    private const int TimeAt = 8;
    private const int SenderAt = 16;
    private const int AddressSize = 16;
    private const int SenderSize = AddressSize + sizeof(ushort);
    private const int BodyChecksumAt = 34;
    private const int HeaderChecksumAt = 42;

    private static readonly long MaxMicroseconds = (DateTime.MaxValue - DateTime.UnixEpoch).Ticks / TimeSpan.TicksPerMicrosecond;

    private readonly ReadOnlySpan<byte> _bytes = bytes;

    public static ReadOnlySpan<byte> Marker => [0xF5, (byte)'R', (byte)'E', (byte)'C'];

    public ReadOnlySpan<byte> Messages => _bytes[HeaderSize..];

    /// <summary>Each commit ends with a record of no messages.</summary>
    public bool EndsCommit => Messages.IsEmpty;

    /// <summary>For the end of a commit, which has no sender: the size of the commit's other records, if it is known.</summary>
    public uint? CommitBytes => BinaryPrimitives.ReadUInt32LittleEndian(_bytes[SenderAt..]) is > 0 and uint size ? size : null;

    /// <summary>Tells this record from any other that is later written at its offset: it covers the time and the messages.</summary>
    public uint Fingerprint => BinaryPrimitives.ReadUInt32LittleEndian(_bytes[HeaderChecksumAt..]);

    public DateTime ReceivedAt => DateTime.UnixEpoch.AddTicks(
        Math.Clamp(BinaryPrimitives.ReadInt64LittleEndian(_bytes[TimeAt..]), 0, MaxMicroseconds) * TimeSpan.TicksPerMicrosecond);

    public IPEndPoint Sender
    {
        get
        {
            var address = new IPAddress(_bytes.Slice(SenderAt, AddressSize));
            int port = BinaryPrimitives.ReadUInt16LittleEndian(_bytes[(SenderAt + AddressSize)..]);
            return new IPEndPoint(address.IsIPv4MappedToIPv6 ? address.MapToIPv4() : address, port);
        }
    }

    /// <summary>Whether the messages match their checksum and are whole.</summary>
    public bool HasValidBody =>
        BinaryPrimitives.ReadUInt64LittleEndian(_bytes[BodyChecksumAt..]) == XxHash3.HashToUInt64(Messages)
        && IngestFrame.Scan(Messages, int.MaxValue).Bytes == Messages.Length;

    /// <summary>A sender as records hold it; all zeros if it is not known.</summary>
    public static byte[] EncodeSender(IPEndPoint? endPoint)
    {
        byte[] sender = new byte[SenderSize];
        if (endPoint is not null)
        {
            endPoint.Address.MapToIPv6().TryWriteBytes(sender, out _);
            BinaryPrimitives.WriteUInt16LittleEndian(sender.AsSpan(AddressSize), (ushort)endPoint.Port);
        }

        return sender;
    }

    /// <summary>Writes all of a record but its checksums, and returns its size.</summary>
    public static int Write(Span<byte> destination, ReadOnlySpan<byte> sender, DateTime receivedAt, ReadOnlySpan<byte> messages)
    {
        Marker.CopyTo(destination);
        BinaryPrimitives.WriteInt32LittleEndian(destination[LengthAt..], messages.Length);
        BinaryPrimitives.WriteInt64LittleEndian(destination[TimeAt..], (receivedAt - DateTime.UnixEpoch).Ticks / TimeSpan.TicksPerMicrosecond);
        sender.CopyTo(destination[SenderAt..]);
        messages.CopyTo(destination[HeaderSize..]);
        return HeaderSize + messages.Length;
    }

    /// <summary>Like <see cref="Write"/>, for the record that ends a commit.</summary>
    public static int WriteCommitEnd(Span<byte> destination, DateTime now, int commitBytes)
    {
        Span<byte> sender = stackalloc byte[SenderSize];
        BinaryPrimitives.WriteInt32LittleEndian(sender, commitBytes);
        return Write(destination, sender, now, []);
    }

    /// <summary>Fills in the checksums of the record that the bytes start with, and returns its size.</summary>
    public static int WriteChecksums(Span<byte> records, long fileId)
    {
        int length = BinaryPrimitives.ReadInt32LittleEndian(records[LengthAt..]);
        BinaryPrimitives.WriteUInt64LittleEndian(records[BodyChecksumAt..], XxHash3.HashToUInt64(records.Slice(HeaderSize, length)));
        BinaryPrimitives.WriteUInt32LittleEndian(records[HeaderChecksumAt..], HeaderChecksum(records, fileId));
        return HeaderSize + length;
    }

    /// <summary>The size of the record that the bytes start with, or 0 unless they start with a valid header.</summary>
    public static int SizeOf(ReadOnlySpan<byte> bytes, long fileId)
    {
        if (bytes.Length < HeaderSize || BinaryPrimitives.ReadUInt32LittleEndian(bytes[HeaderChecksumAt..]) != HeaderChecksum(bytes, fileId))
        {
            return 0;
        }

        long size = HeaderSize + (long)BinaryPrimitives.ReadUInt32LittleEndian(bytes[LengthAt..]);
        return size <= Array.MaxLength ? (int)size : 0;
    }

    // The seed keeps a part of another log, sent as a payload or left on the disk, from passing as a record.
    private static uint HeaderChecksum(ReadOnlySpan<byte> header, long fileId) =>
        (uint)XxHash3.HashToUInt64(header[..HeaderChecksumAt], fileId);
}
