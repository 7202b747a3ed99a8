using CsCheck;
using Microsoft.Extensions.Logging.Abstractions;
using TcpKv.Storage;
using TcpKv.Storage.Log;
using static TcpKv.Testing.IngestPeer;

namespace TcpKv.Services.Tests.Ingest;

/// <summary>Sectors that a disk never got read as zeros.</summary>
public sealed class PowerCutTests : IDisposable
{
    private const int Sector = 512;
    private const int Acknowledged = 60;

    private static readonly int LastCommitAt = Logs.Of(Messages(0, Acknowledged)).Length;
    private static readonly byte[] Whole = Logs.OfCommits([Messages(0, Acknowledged)], [.. Ids(6, 12).Select(run => Messages(run * 10, 10))]);
    private static readonly int FirstSector = LastCommitAt / Sector;
    private static readonly int LastSector = (Whole.Length - 1) / Sector;

    private readonly TempFolder _folder = new();

    private string LogPath => _folder.File("log");

    [Fact]
    public void The_server_starts_by_itself_and_a_consumer_that_came_first_misses_and_repeats_nothing()
    {
        File.WriteAllBytes(LogPath, Unwritten(FirstSector));
        using var consumer = IngestLogReader.Open(LogPath, default, gap => Assert.Fail(gap.Message));
        Assert.Equal(Ids(0, Acknowledged), ReadAll(consumer));

        using var server = TestServer.Start(Contenders.EventLoop, "--IngestPort", "0", "--IngestLog", LogPath);
        server.Connect("Ingest").Deliver(1000, 2);

        Assert.Contains(Assert.Single(Directory.GetFiles(_folder.Path, "log-torn-*")), server.Log);
        Assert.Equal(Ids(1000, 2), ReadAll(consumer));
    }

    [Fact]
    public void Whichever_sectors_of_the_last_commit_are_unwritten_every_byte_stays_in_the_log_or_aside() =>
        Gen.Int[FirstSector, LastSector].Array[1, 4].Sample(
            sectors =>
            {
                byte[] torn = Unwritten(sectors);
                File.WriteAllBytes(LogPath, torn);

                Recover();

                string aside = Assert.Single(Directory.GetFiles(_folder.Path, "log-torn-*"));
                byte[] doubtful = File.ReadAllBytes(aside);
                File.Delete(aside);
                Assert.Equal(torn, (byte[])[.. File.ReadAllBytes(LogPath)[..(torn.Length - doubtful.Length)], .. doubtful]);
                LogContent content = Logs.Read(LogPath);
                Assert.Equal(Ids(0, Math.Max(Acknowledged, content.Messages.Count)), content.Ids);
                Assert.Equal((0, 0L), (content.Damage.Count, content.TailBytes));
            },
            seed: "0000000000000", iter: 40, threads: 1);

    [Theory]
    [InlineData("a sector of an earlier commit")]
    [InlineData("the sector with an earlier commit's end")]
    [InlineData("a commit that another follows")]
    [InlineData("less than a sector")]
    [InlineData("a changed bit")]
    [InlineData("a changed bit after an unwritten sector")]
    public void Other_damage_is_refused_untouched(string damage)
    {
        byte[] log = damage switch
        {
            "a sector of an earlier commit" => Zeroed(Whole, Sector, Sector),
            "the sector with an earlier commit's end" => Zeroed(Whole, FirstSector * Sector, Sector),
            "a commit that another follows" => [.. Unwritten(FirstSector + 1), .. LogRecord.Marker],
            "less than a sector" => Zeroed(Whole, ((FirstSector + 1) * Sector) + 8, Sector - 16),
            "a changed bit" => Flipped(Whole),
            _ => Flipped(Unwritten(FirstSector)),
        };
        File.WriteAllBytes(LogPath, log);

        Assert.Contains("damaged at offset", Assert.Throws<InvalidDataException>(Recover).Message);
        Assert.Equal(log, File.ReadAllBytes(LogPath));
        Assert.Equal([LogPath], Directory.GetFiles(_folder.Path));
    }

    [Theory, InlineData(LogRecord.HeaderSize + 1), InlineData(Sector)]
    public void Garbage_over_the_end_of_an_acknowledged_commit_is_kept_aside(int count)
    {
        byte[] garbled = [.. Whole[..^count], .. Whole[^count..].Select(value => (byte)~value)];
        File.WriteAllBytes(LogPath, garbled);

        Recover();

        byte[] doubtful = File.ReadAllBytes(Assert.Single(Directory.GetFiles(_folder.Path, "log-torn-*")));
        Assert.Equal(garbled, (byte[])[.. File.ReadAllBytes(LogPath)[..^LogRecord.HeaderSize], .. doubtful]);
    }

    [Fact]
    public void A_commit_that_a_restart_has_ended_does_not_hide_damage_to_the_one_before()
    {
        File.WriteAllBytes(LogPath, Whole[..^100]);
        Recover();
        File.WriteAllBytes(LogPath, Zeroed(File.ReadAllBytes(LogPath), FirstSector * Sector, Sector));

        Assert.Contains("damaged at offset", Assert.Throws<InvalidDataException>(Recover).Message);
        Assert.Equal([LogPath], Directory.GetFiles(_folder.Path));
    }

    [Fact]
    public void The_cut_is_on_the_disk_before_anything_is_written_behind_it()
    {
        File.WriteAllBytes(LogPath, Whole[..^100]);
        long soundBytes = Logs.Read(LogPath).TailOffset;
        List<long> flushedLengths = [];
        var options = new IngestLogOptions(LogPath) { Flush = file => flushedLengths.Add(RandomAccess.GetLength(file)) };

        new LogWriter(options, NullLogger.Instance, default).Dispose();

        Assert.Equal([soundBytes, soundBytes + LogRecord.HeaderSize], flushedLengths);
    }

    [Fact]
    public void A_file_whose_header_was_never_written_is_begun_again()
    {
        File.WriteAllBytes(LogPath, new byte[LogHeader.Size]);

        Recover();

        Assert.NotNull(LogHeader.Parse(File.ReadAllBytes(LogPath)));
    }

    public void Dispose() => _folder.Dispose();

    // What the commit before had put in the first sector is still there.
    private static byte[] Unwritten(params int[] sectors) =>
        [.. Whole.Select((value, at) => at >= LastCommitAt && sectors.Contains(at / Sector) ? (byte)0 : value)];

    private static byte[] Zeroed(byte[] log, int at, int count) => [.. log[..at], .. new byte[count], .. log[(at + count)..]];

    private static byte[] Flipped(byte[] log) => [.. log[..^100], (byte)(log[^100] ^ 1), .. log[^99..]];

    private static List<ulong> ReadAll(IngestLogReader reader)
    {
        List<ulong> ids = [];
        while (reader.TryRead(out LogMessage message))
            ids.Add(message.Id);
        return ids;
    }

    private void Recover() => new LogWriter(new IngestLogOptions(LogPath) { Flush = _ => { } }, NullLogger.Instance, default).Dispose();
}
