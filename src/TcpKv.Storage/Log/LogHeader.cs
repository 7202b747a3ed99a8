using System.Buffers.Binary;
using System.IO.Hashing;

namespace TcpKv.Storage.Log;

/// <summary>The first bytes of a log file. docs/ingest-log.md gives the layout.</summary>
/// <param name="FileId">Random and never 0. It seeds the checksum of each record header in the file.</param>
/// <param name="PreviousFileId">The file that the server was writing before this one, or 0.</param>
internal readonly record struct LogHeader(long FileId, long PreviousFileId)
{
    public const int Size = 32;
    public const uint Version = 1;

    private const int VersionAt = 8;
    private const int FileIdAt = 12;
    private const int PreviousFileIdAt = 20;
    private const int ChecksumAt = 28;

    public static ReadOnlySpan<byte> Magic => [0x89, (byte)'T', (byte)'K', (byte)'V', (byte)'L', (byte)'O', (byte)'G', (byte)'\n'];

    public static LogHeader After(long previousFileId) => new(Random.Shared.NextInt64(1, long.MaxValue), previousFileId);

    /// <summary>Returns null for a log that has not begun: no bytes, or only the start of a header.</summary>
    /// <exception cref="InvalidDataException">The bytes are not a header that this version can read.</exception>
    public static LogHeader? Parse(ReadOnlySpan<byte> bytes)
    {
        if (!Magic.StartsWith(bytes[..Math.Min(bytes.Length, Magic.Length)]))
        {
            throw new InvalidDataException(bytes is [0x1F, 0x8B, ..]
                ? "it is not a TcpKv ingest log, but a gzip file: unpack it first"
                : "it is not a TcpKv ingest log");
        }

        if (bytes.Length >= FileIdAt && BinaryPrimitives.ReadUInt32LittleEndian(bytes[VersionAt..]) is > Version and uint newer)
        {
            throw new InvalidDataException($"it was written by a newer TcpKv, in format version {newer}; this one reads version {Version}");
        }

        return bytes.Length < Size ? null : ParseOrNull(bytes) ?? throw new InvalidDataException("its header, at offset 0, is damaged");
    }

    /// <summary>The header that an open file has now, or null if it has no valid one.</summary>
    public static LogHeader? Of(FileStream file)
    {
        Span<byte> bytes = stackalloc byte[Size];
        return RandomAccess.Read(file.SafeFileHandle, bytes, 0) == Size ? ParseOrNull(bytes) : null;
    }

    public byte[] ToBytes()
    {
        byte[] bytes = new byte[Size];
        Magic.CopyTo(bytes);
        BinaryPrimitives.WriteUInt32LittleEndian(bytes.AsSpan(VersionAt), Version);
        BinaryPrimitives.WriteInt64LittleEndian(bytes.AsSpan(FileIdAt), FileId);
        BinaryPrimitives.WriteInt64LittleEndian(bytes.AsSpan(PreviousFileIdAt), PreviousFileId);
        BinaryPrimitives.WriteUInt32LittleEndian(bytes.AsSpan(ChecksumAt), (uint)XxHash3.HashToUInt64(bytes.AsSpan(0, ChecksumAt)));
        return bytes;
    }

    private static LogHeader? ParseOrNull(ReadOnlySpan<byte> bytes)
    {
        var header = new LogHeader(
            BinaryPrimitives.ReadInt64LittleEndian(bytes[FileIdAt..]),
            BinaryPrimitives.ReadInt64LittleEndian(bytes[PreviousFileIdAt..]));
        return bytes.StartsWith(header.ToBytes()) ? header : null;
    }
}
