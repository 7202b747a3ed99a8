using Microsoft.Extensions.DependencyInjection;
using TcpKv.Storage;
using TcpKv.Storage.Log;
using static TcpKv.Testing.IngestPeer;

namespace TcpKv.Services.Tests.Ingest;

public sealed class LogRotationTests : IDisposable
{
    private readonly TempFolder _folder = new();
    private readonly List<LogGap> _gaps = [];

    private string LogPath => _folder.File("ingest.log");

    private string[] Options => ["--IngestPort", "0", "--IngestLog", LogPath];

    [Fact]
    public void Rotation_by_size_loses_nothing_and_names_the_files_in_order()
    {
        using (var server = TestServer.Start(Contenders.EventLoop, [.. Options, "--IngestLogRotateMb", "1"]))
            server.Connect("Ingest").Deliver(0, 150_000);

        string[] rotated = [.. Directory.GetFiles(_folder.Path).Except([LogPath]).Order(StringComparer.Ordinal)];
        Assert.InRange(rotated.Length, 2, 3);
        Assert.All(rotated, file => Assert.True(new FileInfo(file).Length >= 1 << 20));
        Assert.True(Ids(0, 150_000).SequenceEqual(rotated.Append(LogPath).SelectMany(file => Logs.Read(file).Ids)));
    }

    [Theory, InlineData(true), InlineData(false)]
    public async Task Renaming_under_load_loses_and_repeats_nothing(bool createsTheNextFile)
    {
        using var server = TestServer.Start(Contenders.EventLoop, [.. Options, "--AckIntervalMs", "1"]);
        Peer peer = server.Connect("Ingest");
        using var enough = new CancellationTokenSource();
        int sent = 0;
        Task sending = Task.Run(() =>
        {
            for (; !enough.IsCancellationRequested; sent += 50)
                peer.Deliver((ulong)sent, 50);
        });

        string[] rotated = [.. Enumerable.Range(1, 3).Select(number => $"{LogPath}.{number}")];
        foreach (string name in rotated)
        {
            Wait.Until(() => new FileInfo(LogPath) is { Exists: true, Length: > LogHeader.Size }, "a commit to the newest file");
            File.Move(LogPath, name);
            if (createsTheNextFile)
                File.Open(LogPath, FileMode.OpenOrCreate, FileAccess.Write, FileShare.ReadWrite | FileShare.Delete).Dispose();
        }

        await enough.CancelAsync();
        await sending;
        peer.Deliver((ulong)sent, 1);
        Assert.Equal(Ids(0, sent + 1), rotated.Append(LogPath).SelectMany(file => Logs.Read(file).Ids));
    }

    [SkippableFact]
    public void Sighup_after_a_rename_begins_the_next_file_at_once()
    {
        Skip.If(OperatingSystem.IsWindows());
        using var server = ServerProcess.StartHearingHangUp(Contenders.EventLoop, Options);
        Peer peer = server.Connect("Ingest");
        peer.Deliver(0, 2);

        File.Move(LogPath, LogPath + ".1");
        ProgramRun.Signal(server.Process.Id, "HUP");

        Wait.Until(() => LogFileInfo.ReadOrNull(LogPath) is not null, "the next file");
        peer.Deliver(2, 2);
        Assert.Equal(Ids(2, 2), Logs.Read(LogPath).Ids);
    }

    [SkippableFact]
    public void A_file_that_was_emptied_becomes_a_new_log_with_a_warning()
    {
        Skip.If(OperatingSystem.IsWindows());
        using var server = TestServer.Start(Contenders.EventLoop, Options);
        Peer peer = server.Connect("Ingest");
        peer.Deliver(0, 2);
        using IngestLogReader cursor = OpenReader();

        File.Open(LogPath, FileMode.Truncate, FileAccess.Write, FileShare.ReadWrite).Dispose();
        peer.Deliver(2, 2);

        Assert.Equal(Ids(2, 2), Logs.Read(LogPath).Ids);
        Assert.Contains("copytruncate", server.Log);
        Assert.True(Follow(cursor, untilId: 3).SawGap);
    }

    [Fact]
    public void A_follower_several_rotations_behind_misses_nothing()
    {
        using TestServer server = StartRotatingEveryCommit();
        Peer peer = server.Connect("Ingest");
        using IngestLogReader cursor = OpenReader();

        foreach (ulong id in Ids(0, 5))
            peer.Deliver(id, 1);

        (List<ulong> ids, bool sawGap) = Follow(cursor, untilId: 4);
        Assert.Equal(Ids(0, 5), ids);
        Assert.False(sawGap);
    }

    [Fact]
    public void A_follower_is_told_when_a_file_went_before_it_was_read()
    {
        using var server = TestServer.Start(Contenders.EventLoop, Options);
        Peer peer = server.Connect("Ingest");
        using IngestLogReader cursor = OpenReader();

        peer.Deliver(0, 1);
        File.Move(LogPath, LogPath + ".1");
        peer.Deliver(1, 1);
        File.Delete(LogPath);
        peer.Deliver(2, 1);

        (List<ulong> ids, bool sawGap) = Follow(cursor, untilId: 2);
        Assert.Equal([0UL, 2UL], ids);
        Assert.True(sawGap);
    }

    public void Dispose() => _folder.Dispose();

    private IngestLogReader OpenReader()
    {
        var reader = IngestLogReader.OpenCurrent(LogPath, _gaps.Add);
        reader.TryRead(out _);
        return reader;
    }

    private (List<ulong> Ids, bool SawGap) Follow(IngestLogReader reader, ulong untilId)
    {
        List<ulong> ids = [];
        Wait.Until(
            () =>
            {
                while (reader.TryRead(out LogMessage message))
                    ids.Add(message.Id);
                return ids.Contains(untilId);
            },
            "the last message");
        return (ids, _gaps.Count > 0);
    }

    private TestServer StartRotatingEveryCommit() =>
        TestServer.Start(Contenders.EventLoop, services => services.AddSingleton(new IngestLogOptions(LogPath, RotateBytes: 100)), Options);
}
