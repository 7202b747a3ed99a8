using System.Net;
using TcpKv.Storage.Log;
using TcpKv.Wire;

namespace TcpKv.Services.Tests.Ingest;

internal sealed record LoggedMessage(ulong Id, byte[] Payload, IPEndPoint Sender, DateTime ReceivedAt);

/// <summary>All that a reader makes of a log.</summary>
internal sealed record LogContent(List<LoggedMessage> Messages, List<(long Offset, long Length)> Damage, long TailOffset, long TailBytes)
{
    public IEnumerable<ulong> Ids => Messages.Select(message => message.Id);
}

/// <summary>Makes and reads logs with no server.</summary>
internal static class Logs
{
    /// <summary>A log with a commit for each run of messages.</summary>
    public static byte[] Of(params IEnumerable<byte[]> runs) => OfCommits(runs.Select(run => (byte[][])[run]));

    /// <summary>A log with a record for each run of messages in each commit.</summary>
    public static byte[] OfCommits(params IEnumerable<byte[][]> commits)
    {
        var header = new LogHeader(FileId: 7, PreviousFileId: 0);
        var log = new List<byte>(header.ToBytes());
        var sender = new LogSender(LogRecord.EncodeSender(new IPEndPoint(IPAddress.Loopback, 1234)), () => { });
        foreach (byte[][] runs in commits)
        {
            var batch = new CommitBatch(capacityBytes: runs.Sum(run => run.Length + (2 * LogRecord.HeaderSize)));
            Array.ForEach(runs, run => batch.Add(sender, DateTime.UnixEpoch, run));
            Span<byte> records = batch.Finish(DateTime.UnixEpoch);
            for (int signed = 0; signed < records.Length;)
                signed += LogRecord.WriteChecksums(records[signed..], header.FileId);
            log.AddRange(records);
        }

        return [.. log];
    }

    public static LogContent Read(string path)
    {
        using FileStream file = LogReader.OpenFile(path);
        return Read(file);
    }

    public static LogContent Read(byte[] log) => Read(new MemoryStream(log));

    public static List<LoggedMessage> MessagesOf(LogRecord record)
    {
        var messages = new List<LoggedMessage>();
        for (ReadOnlySpan<byte> rest = record.Messages; !rest.IsEmpty;)
        {
            rest = rest[IngestFrame.ParseMessage(rest, out ulong id, out ReadOnlySpan<byte> payload)..];
            messages.Add(new LoggedMessage(id, payload.ToArray(), record.Sender, record.ReceivedAt));
        }

        return messages;
    }

    private static LogContent Read(Stream stream)
    {
        var reader = new LogReader(stream);
        List<LoggedMessage> messages = [];
        List<(long, long)> damage = [];
        for (LogPart part; (part = reader.Read()) != LogPart.Tail;)
        {
            if (part == LogPart.Record)
                messages.AddRange(MessagesOf(reader.Record));
            else
                damage.Add((reader.Offset, reader.Length));
        }

        return new LogContent(messages, damage, reader.Offset, reader.Length);
    }
}
