using System.Diagnostics;
using System.Text.Json;
using TcpKv.Cli.Tests.Load;
using static TcpKv.Testing.IngestPeer;

namespace TcpKv.Cli.Tests.ReadLog;

public sealed class ReadLogTests : IDisposable
{
    private readonly TempFolder _folder = new();
    private readonly TestServer _server;
    private readonly Peer _peer;
    private Process? _tool;

    public ReadLogTests()
    {
        _server = TestServer.Start(Contenders.EventLoop, "--IngestPort", "0", "--IngestLog", LogPath);
        _peer = _server.Connect("Ingest");
    }

    private string LogPath => _folder.File("ingest.log");

    [Fact]
    public void Each_message_is_a_line_of_json_while_the_server_holds_the_log()
    {
        _peer.Send(Message(ulong.MaxValue, [0xFB, 0xFF, 0xFE]));
        _peer.Receive(12);

        var printed = PrintedLog.Of(LogPath);

        Assert.Equal((0, ""), (printed.Status, printed.Notices));
        Assert.Matches(
            $$"""^\{"id":18446744073709551615,"payload":"\+//\+","sender":"{{_peer.Socket.LocalEndPoint}}","receivedAt":"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{6}Z"\}\n\z""",
            printed.Output);
    }

    [Fact]
    public void Damage_is_named_by_offset_and_the_rest_is_printed_with_status_1()
    {
        _peer.Deliver(0, 1);
        _peer.Deliver(1, 1);
        string copy = _folder.File("copy");
        File.Copy(LogPath, copy);
        byte[] bytes = File.ReadAllBytes(copy);
        bytes[40] ^= 1;
        File.WriteAllBytes(copy, [.. bytes, 1, 2, 3]);

        var printed = PrintedLog.Of(copy, LogPath);

        Assert.Equal(1, printed.Status);
        Assert.Equal([1UL, 0UL, 1UL], printed.Ids);
        Assert.Contains("damaged at offset 32", printed.Notices);
        Assert.Contains("torn tail of 3 bytes", printed.Notices);
    }

    [Theory, InlineData("notes.txt", "not a TcpKv ingest log"), InlineData("missing", "Could not find"), InlineData("", "directory")]
    public void What_is_not_a_log_gets_one_line_that_says_why(string name, string cause)
    {
        File.WriteAllText(_folder.File("notes.txt"), "notes");

        using var run = new ToolRun($"read-log {_folder.File(name)}");

        run.Expect(ExitCodes.Failure, cause);
        Assert.Single(run.Output.TrimEnd().Split('\n'));
    }

    [SkippableFact]
    public async Task Follow_prints_later_messages_across_a_rotation_and_ends_when_its_reader_does()
    {
        _peer.Deliver(0, 1);
        Process tool = _tool = Process.Start(
            new ProcessStartInfo(Examples.ToolPath, ["read-log", LogPath, "--Follow"]) { RedirectStandardOutput = true, RedirectStandardError = true })!;
        Assert.Equal(0UL, await NextIdAsync(tool));

        _peer.Deliver(1, 1);
        File.Move(LogPath, LogPath + ".1");
        _peer.Deliver(2, 1);
        Assert.Equal((1UL, 2UL), (await NextIdAsync(tool), await NextIdAsync(tool)));

        Skip.If(OperatingSystem.IsWindows());
        tool.StandardOutput.Close();
        _peer.Deliver(3, 1);
        await tool.WaitForExitAsync().WaitAsync(Wait.Limit);
        Assert.Equal((0, ""), (tool.ExitCode, await tool.StandardError.ReadToEndAsync()));
    }

    public void Dispose()
    {
        _tool?.Kill();
        _tool?.Dispose();
        _server.Dispose();
        _folder.Dispose();
    }

    private static ulong IdOf(string? line) => JsonElement.Parse(line!).GetProperty("id").GetUInt64();

    private static async Task<ulong> NextIdAsync(Process tool) => IdOf(await tool.StandardOutput.ReadLineAsync().WaitAsync(Wait.Limit));
}
