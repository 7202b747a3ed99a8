using System.Buffers.Binary;
using TcpKv.Storage.Log;
using TcpKv.Wire;

namespace TcpKv.Fuzz;

/// <summary>The log reader refuses a file or accounts for its every byte, and what it calls a record holds whole messages.</summary>
internal static class IngestLogTarget
{
    private const long FileId = 7;

    public static byte[][] Seeds()
    {
        byte[] message = new byte[IngestFrame.HeaderBytes + 2], record = new byte[LogRecord.HeaderSize + message.Length];
        IngestFrame.FormatMessage(message, 1, "hi"u8);
        LogRecord.Write(record, LogRecord.EncodeSender(null), DateTime.UnixEpoch, message);
        LogRecord.WriteChecksums(record, FileId);
        return [[.. new LogHeader(FileId, 0).ToBytes(), .. record, .. record, .. record]];
    }

    public static void Check(byte[] log)
    {
        ReadToEnd(log);

        // The checksums stop nearly every mutation, so read once more with them put right.
        for (Span<byte> rest = log; rest.IndexOf(LogRecord.Marker) is var start and >= 0 && rest.Length - start >= LogRecord.HeaderSize; rest = rest[(start + 1)..])
        {
            uint length = BinaryPrimitives.ReadUInt32LittleEndian(rest[(start + LogRecord.Marker.Length)..]);
            if (length <= rest.Length - start - LogRecord.HeaderSize)
                LogRecord.WriteChecksums(rest[start..], FileId);
        }

        ReadToEnd(log);
    }

    private static void ReadToEnd(byte[] log)
    {
        LogReader reader;
        try
        {
            reader = new LogReader(new MemoryStream(log));
        }
        catch (InvalidDataException)
        {
            return;
        }

        long end = reader.Header is null ? 0 : LogHeader.Size;
        LogPart part;
        do
        {
            part = reader.Read();
            Assert.Equal(end, reader.Offset);
            Assert.True(reader.Length > 0 || part == LogPart.Tail, "The reader made no progress.");
            end += reader.Length;
            if (part == LogPart.Record)
                CheckRecord(reader.Record);
        }
        while (part != LogPart.Tail);
        Assert.Equal(log.Length, end);
    }

    private static void CheckRecord(LogRecord record)
    {
        Assert.NotNull(record.Sender);
        Assert.True(record.ReceivedAt >= DateTime.UnixEpoch);
        for (ReadOnlySpan<byte> messages = record.Messages; !messages.IsEmpty;)
        {
            int length = IngestFrame.ParseMessage(messages, out _, out _);
            Assert.True(length > 0, "A sound record holds a broken message.");
            messages = messages[length..];
        }
    }
}
