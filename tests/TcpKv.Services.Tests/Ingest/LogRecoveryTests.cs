using TcpKv.Engine;
using TcpKv.Services.Options;
using TcpKv.Storage.Log;
using static TcpKv.Testing.IngestPeer;

namespace TcpKv.Services.Tests.Ingest;

public sealed class LogRecoveryTests : IDisposable
{
    private static readonly byte[] TwoCommits = Logs.Of(Messages(0, 5), Messages(5, 5));

    private readonly TempFolder _folder = new();

    private string LogPath => _folder.File("log");

    public static TheoryData<byte[], string> RefusedFiles => new()
    {
        { "Dear diary,\n"u8.ToArray(), "not a TcpKv ingest log" },
        { "x"u8.ToArray(), "not a TcpKv ingest log" },
        { new byte[100], "not a TcpKv ingest log" },
        { [0x1F, 0x8B, 8, 0], "gzip" },
        { Changed(at: 8, to: 2), "newer TcpKv, in format version 2" },
        { Changed(at: 15, to: 9), "header, at offset 0, is damaged" },
        { Changed(at: 90, to: 0xEE), "damaged at offset 32" },
    };

    [Fact]
    public void A_restart_cuts_a_torn_tail_says_so_and_appends()
    {
        int sound = Logs.Of(Messages(0, 5)).Length;
        File.WriteAllBytes(LogPath, TwoCommits[..(sound + 60)]);

        using TestServer server = Start(LogPath);
        server.Connect("Ingest").Deliver(100, 2);

        Assert.Contains($"torn tail of 60 bytes off {LogPath}, at offset {sound}", server.Log);
        LogContent content = Logs.Read(LogPath);
        Assert.Equal([.. Ids(0, 5), .. Ids(100, 2)], content.Ids);
        Assert.Empty(content.Damage);
    }

    [Theory, InlineData(0), InlineData(5), InlineData(LogHeader.Size - 1)]
    public void A_log_that_ends_within_its_header_is_begun_again(int length)
    {
        File.WriteAllBytes(LogPath, TwoCommits[..length]);

        using TestServer server = Start(LogPath);
        server.Connect("Ingest").Deliver(0, 2);

        Assert.Equal(Ids(0, 2), Logs.Read(LogPath).Ids);
    }

    [Theory, MemberData(nameof(RefusedFiles))]
    public void A_foreign_newer_or_damaged_file_is_refused_untouched(byte[] bytes, string cause)
    {
        File.WriteAllBytes(LogPath, bytes);

        var refusal = Assert.Throws<TcpServerStartException>(() => Start(LogPath));

        Assert.Contains(LogPath, refusal.Message);
        Assert.Contains(cause, refusal.Message);
        Assert.Equal(bytes, File.ReadAllBytes(LogPath));
    }

    [Fact]
    public void A_log_that_another_server_holds_is_refused_with_status_1()
    {
        using TestServer first = Start(LogPath);
        Peer peer = first.Connect("Ingest");
        peer.Deliver(0, 2);

        (int status, string output) = ServerProcess.Run(Contenders.EventLoop, "--IngestPort", "0", "--IngestLog", LogPath);

        Assert.Equal(1, status);
        Assert.Contains("another server", output);
        Assert.DoesNotContain("   at ", output);
        peer.Deliver(2, 2);
        Assert.Equal(Ids(0, 4), Logs.Read(LogPath).Ids);
    }

    [Theory, InlineData(""), InlineData("missing/log")]
    public void A_path_that_cannot_be_a_log_is_refused_by_name(string name) =>
        Assert.Contains(_folder.File(name)[.._folder.Path.Length], Assert.Throws<TcpServerStartException>(() => Start(_folder.File(name))).Message);

    [Theory]
    [InlineData("IngestLog needs IngestPort", "--IngestLog", "unused.log")]
    [InlineData("IngestLogRotateMb needs IngestLog", "--IngestLogRotateMb", "5")]
    public void Options_that_would_keep_nothing_are_refused(string cause, string option, string value) =>
        Assert.Contains(cause, Assert.Throws<OptionException>(() => TestServer.Start(Contenders.EventLoop, option, value)).Message);

    public void Dispose() => _folder.Dispose();

    private static TestServer Start(string path) => TestServer.Start(Contenders.EventLoop, "--IngestPort", "0", "--IngestLog", path);

    private static byte[] Changed(int at, byte to) => [.. TwoCommits[..at], to, .. TwoCommits[(at + 1)..]];
}
