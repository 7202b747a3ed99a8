using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Logging.Abstractions;
using TcpKv.Storage;
using TcpKv.Storage.Log;
using static TcpKv.Testing.IngestPeer;

namespace TcpKv.Services.Tests.Ingest;

/// <summary>A consumer that keeps its position, and a log whose files others meddle with.</summary>
public sealed class ResumingTests : IDisposable
{
    private readonly TempFolder _folder = new();
    private readonly List<LogGap> _gaps = [];
    private LogPosition _position;

    private string LogPath => _folder.File("ingest.log");

    [Fact]
    public void A_position_resumes_inside_a_record_and_across_rotations_and_restarts()
    {
        using (TestServer server = Start(rotateBytes: 100))
            server.Connect("Ingest").Deliver(0, 10);
        Assert.Equal(Ids(0, 3), Consume(atMost: 3));

        using (TestServer server = Start(rotateBytes: 100))
            server.Connect("Ingest").Deliver(10, 10);

        Assert.Equal(Ids(3, 17), Consume());
        Assert.Empty(Consume());
        Assert.Empty(_gaps);
    }

    [Fact]
    public void An_unfinished_commit_is_not_given_out()
    {
        byte[] log = Logs.Of(Messages(0, 2), Messages(2, 2));
        File.WriteAllBytes(LogPath, log[..^1]);

        Assert.Equal(Ids(0, 2), Consume());

        File.WriteAllBytes(LogPath, log);
        Assert.Equal(Ids(2, 2), Consume());
    }

    [Fact]
    public void A_position_past_the_end_is_reported()
    {
        File.WriteAllBytes(LogPath, Logs.Of(Messages(0, 2), Messages(2, 2)));
        Consume();
        File.WriteAllBytes(LogPath, Logs.Of(Messages(0, 2)));

        Assert.Equal(Ids(0, 2), Consume());
        Assert.Equal(LogGapKind.PositionNotFound, Assert.Single(_gaps).Kind);
    }

    [Fact]
    public void Retention_deletes_only_its_own_files_and_a_consumer_is_told_what_it_missed()
    {
        string[] others = [LogPath + ".20200101T000000.000000Z", LogPath + ".bak"];
        Array.ForEach(others, path => File.WriteAllText(path, new string('x', 5000)));
        using TestServer server = Start(rotateBytes: 100, keepBytes: 500);
        Peer peer = server.Connect("Ingest");
        peer.Deliver(0, 1);
        Consume();
        _gaps.Clear();

        foreach (ulong id in Ids(1, 8))
            peer.Deliver(id, 1);
        server.Stop();

        List<ulong> rest = Consume();
        // Three rotated files of one message each fit the limit. On a slow disk, the stop may come before the last rotation has ended.
        Assert.InRange(rest.Count, 3, 4);
        Assert.Equal(Ids(9 - (ulong)rest.Count, rest.Count), rest);
        Assert.Contains(_gaps, gap => gap.Kind == LogGapKind.Removed);
        Assert.All(others, path => Assert.True(File.Exists(path)));
    }

    [SkippableTheory, InlineData(0), InlineData(50)]
    public void A_file_replaced_by_a_copy_of_itself_loses_nothing(int messagesSinceCopy)
    {
        Skip.If(OperatingSystem.IsWindows(), "Windows doesn't let an open file be replaced.");
        using TestServer server = Start();
        Peer peer = server.Connect("Ingest");
        peer.Deliver(0, 100);
        File.Copy(LogPath, _folder.File("copy"));
        peer.Deliver(100, messagesSinceCopy);

        File.Move(_folder.File("copy"), LogPath, overwrite: true);
        peer.Deliver(100 + (ulong)messagesSinceCopy, 200 - messagesSinceCopy);

        Assert.Equal(Ids(0, 300), Logs.Read(LogPath).Ids);
    }

    [SkippableFact]
    public void A_path_that_cannot_be_checked_for_a_while_stops_nothing()
    {
        Skip.If(OperatingSystem.IsWindows(), "It needs symbolic links.");
        string link = _folder.File("link");
        File.CreateSymbolicLink(link, LogPath);
        using var server = TestServer.Start(Contenders.EventLoop, "--IngestPort", "0", "--IngestLog", link);
        Peer peer = server.Connect("Ingest");
        peer.Deliver(0, 2);

        // A link to itself makes every check of the path fail, as a lack of descriptors would.
        File.Delete(link);
        File.CreateSymbolicLink(link, link);
        peer.Deliver(2, 2);
        File.Delete(link);
        File.CreateSymbolicLink(link, LogPath);
        peer.Deliver(4, 2);

        Assert.Equal(Ids(0, 6), Logs.Read(LogPath).Ids);
    }

    [SkippableFact]
    public void A_log_that_is_a_mount_of_its_own_goes_on_unrotated_with_a_warning()
    {
        string real = _folder.File("real");
        using ServerProcess server = StartOnMountOf(real);

        server.Connect("Ingest").Deliver(0, 120_000);

        Assert.Equal(120_000, Logs.Read(real).Messages.Count);
        Assert.Equal([LogPath], Directory.GetFiles(_folder.Path, "ingest*"));
        Wait.Until(() => server.Log.Contains("rotate", StringComparison.Ordinal), "the warning");
    }

    [SkippableFact]
    public void Nothing_is_acknowledged_into_a_mounted_file_that_has_been_deleted_outside()
    {
        string real = _folder.File("real");
        using ServerProcess server = StartOnMountOf(real);
        Peer peer = server.Connect("Ingest");
        peer.Deliver(0, 1);

        File.Delete(real);
        peer.Send(Messages(1, 1));

        Assert.Empty(peer.ReceiveToEnd());
        Wait.Until(() => server.Log.Contains("Copy it now", StringComparison.Ordinal), "the cause");
    }

    [Fact]
    public void A_follower_that_lags_behind_a_crash_in_mid_rotation_gets_everything()
    {
        using (TestServer server = Start(rotateBytes: 100))
            server.Connect("Ingest").Deliver(0, 1);
        using var follower = IngestLogReader.Open(LogPath, default, _gaps.Add);
        Assert.True(follower.TryRead(out _));
        using (TestServer server = Start())
            server.Connect("Ingest").Deliver(1, 50);

        // The crash came after the rename, and before the next file was begun.
        File.Move(LogPath, LogPath + ".29990101T000000.000000Z");
        using (TestServer server = Start(rotateBytes: 100))
            server.Connect("Ingest").Deliver(51, 59);

        Assert.Equal(Ids(1, 109), ReadAll(follower, int.MaxValue));
        Assert.Empty(_gaps);
    }

    [Fact]
    public void A_stop_during_recovery_ends_it_and_leaves_the_log_for_the_next_start()
    {
        byte[] log = Logs.Of(Messages(0, 5));
        File.WriteAllBytes(LogPath, log);

        Assert.Throws<OperationCanceledException>(() => new IngestLog(new(LogPath), NullLogger.Instance, new CancellationToken(canceled: true)));

        Assert.Equal(log, File.ReadAllBytes(LogPath));
        Start().Dispose();
    }

    [Fact]
    public void A_position_survives_as_text_and_as_json()
    {
        File.WriteAllBytes(LogPath, Logs.Of(Messages(0, 5)));
        Consume(atMost: 2);

        Assert.Equal(_position, System.Text.Json.JsonSerializer.Deserialize<LogPosition>(System.Text.Json.JsonSerializer.Serialize(_position)));
        Assert.False(LogPosition.TryParse(_position.ToString()[..^1], out _));
    }

    public void Dispose() => _folder.Dispose();

    private static List<ulong> ReadAll(IngestLogReader reader, int atMost)
    {
        List<ulong> ids = [];
        while (ids.Count < atMost && reader.TryRead(out LogMessage message))
        {
            Assert.Equal(PayloadOf(message.Id), message.Payload.ToArray());
            ids.Add(message.Id);
        }
        return ids;
    }

    /// <summary>One run of a consumer, which saves its position as text.</summary>
    private List<ulong> Consume(int atMost = int.MaxValue)
    {
        using var reader = IngestLogReader.Open(LogPath, _position, _gaps.Add);
        List<ulong> ids = ReadAll(reader, atMost);
        _position = LogPosition.Parse(reader.Position.ToString());
        return ids;
    }

    private ServerProcess StartOnMountOf(string real)
    {
        Programs.SkipUnless(OperatingSystem.IsLinux() && Environment.IsPrivilegedProcess, "A bind mount needs root, on Linux.");
        File.WriteAllBytes(real, []);
        File.WriteAllBytes(LogPath, []);
        return ServerProcess.StartProgram(
            Programs.Require("unshare", "util-linux"),
            "Options: ",
            ["--mount", "sh", "-c", """mount --bind "$0" "$1" && exec "$2" --Port 0 --IngestPort 0 --IngestLog "$1" --IngestLogRotateMb 1""",
            real, LogPath, Path.Combine(AppContext.BaseDirectory, "TcpKv.Server")]);
    }

    private TestServer Start(long rotateBytes = 0, long keepBytes = 0) => TestServer.Start(
        Contenders.EventLoop,
        services => services.AddSingleton(new IngestLogOptions(LogPath, rotateBytes, keepBytes)),
        "--IngestPort", "0", "--IngestLog", LogPath);
}
