using System.Diagnostics;
using System.Text.RegularExpressions;
using static TcpKv.Testing.IngestPeer;

namespace TcpKv.Cli.Tests.ReadLog;

/// <summary>How a consumer that resumes ends: killed, left by its reader, or at a gap.</summary>
public sealed partial class PipeTests : IDisposable
{
    private readonly TempFolder _folder = new();
    private readonly List<Process> _tools = [];
    private readonly TestServer _server;
    private readonly Peer _peer;

    public PipeTests()
    {
        _server = TestServer.Start(Contenders.EventLoop, "--IngestPort", "0", "--IngestLog", LogPath, "--AckIntervalMs", "0");
        _peer = _server.Connect("Ingest");
    }

    private string LogPath => _folder.File("log");

    private string CursorPath => _folder.File("cursor");

    [Fact]
    public async Task A_reader_that_outlives_kills_gets_every_message_as_a_whole_line()
    {
        foreach (ulong id in Ids(0, 3))
        {
            _peer.Send(Message(id, new byte[200_000]));
            _peer.Receive(12);
        }

        // The first line is larger than the pipe, so the tool is in the middle of it.
        Process killed = Start();
        char[] first = new char[1];
        await killed.StandardOutput.ReadAsync(first).AsTask().WaitAsync(Wait.Limit);
        killed.Kill();
        string output = first[0] + await ReadToExitAsync(killed) + Resume().Output;

        Assert.Equal(["0", "1", "2"], WholeLine().Matches(output).Select(line => line.Groups[1].Value));
        Assert.Equal(new PrintedLog(0, "", ""), Resume());
    }

    [SkippableFact]
    public async Task The_cursor_stays_behind_what_lies_in_the_pipe()
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "Other systems don't say what a pipe holds.");
        _peer.Deliver(0, 3);

        Process left = Start();
        Assert.Equal(1, await left.StandardOutput.BaseStream.ReadAsync(new byte[1]).AsTask().WaitAsync(Wait.Limit));
        left.StandardOutput.Close();
        await left.WaitForExitAsync().WaitAsync(Wait.Limit);

        Assert.Equal(Ids(0, 3), Resume().Ids);
    }

    [SkippableFact]
    public async Task A_followers_cursor_stays_behind_a_full_buffer_that_was_only_partly_read()
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "Other systems don't say what a pipe holds.");

        // This line fills the tool's buffer, and the pipe has room for the rest of it once its start has been read.
        _peer.Send(Message(0, new byte[50_000]));
        _peer.Receive(12);
        Process left = Start("--Follow");
        await left.StandardOutput.BaseStream.ReadExactlyAsync(new byte[20_000]).AsTask().WaitAsync(Wait.Limit);
        Wait.Until(() => !File.Exists(CursorPath + ".writing"), "the whole line to be written");

        left.StandardOutput.Close();
        _peer.Deliver(1, 1);
        await left.WaitForExitAsync().WaitAsync(Wait.Limit);

        Assert.Equal(Ids(0, 2), Resume().Ids);
    }

    [Fact]
    public void Follow_ends_at_damage_with_status_1_and_the_next_run_goes_on_after_it()
    {
        _peer.Deliver(0, 1);
        long damagedAt = new FileInfo(LogPath).Length;
        _peer.Deliver(1, 1);
        _peer.Deliver(2, 2);
        _server.Stop();
        byte[] log = File.ReadAllBytes(LogPath);
        log[damagedAt + 10] ^= 1;
        File.WriteAllBytes(LogPath, [.. log, 1, 2, 3]);

        PrintedLog before = Resume(follow: true), after = Resume();

        Assert.Equal((1, 0), (before.Status, after.Status));
        Assert.Equal(Ids(0, 1), before.Ids);
        Assert.Equal(Ids(2, 2), after.Ids);
    }

    [Fact]
    public async Task Follow_ends_at_a_removed_file_but_not_at_a_torn_tail()
    {
        _peer.Deliver(0, 1);
        Resume();
        File.Move(LogPath, LogPath + ".2");
        _peer.Deliver(1, 1);
        File.Move(LogPath, LogPath + ".1");
        _peer.Deliver(2, 1);
        File.Delete(LogPath + ".2");
        File.AppendAllBytes(LogPath + ".1", [1, 2, 3]);

        PrintedLog atGap = Resume(follow: true);
        Assert.Equal((1, ""), (atGap.Status, atGap.Output));

        Process next = Start("--Follow");
        foreach (ulong id in Ids(1, 2))
            Assert.StartsWith($"{{\"id\":{id},", await next.StandardOutput.ReadLineAsync().WaitAsync(Wait.Limit));
    }

    public void Dispose()
    {
        foreach (Process tool in _tools)
        {
            tool.Kill();
            tool.Dispose();
        }

        _server.Dispose();
        _folder.Dispose();
    }

    private static async Task<string> ReadToExitAsync(Process tool)
    {
        string output = await tool.StandardOutput.ReadToEndAsync().WaitAsync(Wait.Limit);
        await tool.WaitForExitAsync().WaitAsync(Wait.Limit);
        return output;
    }

    [GeneratedRegex("""^\{"id":(\d+),[^{\n]*\}$""", RegexOptions.Multiline)]
    private static partial Regex WholeLine();

    private PrintedLog Resume(bool follow = false) => PrintedLog.From(CursorPath, LogPath, follow);

    private Process Start(params string[] flags)
    {
        var start = new ProcessStartInfo(Examples.ToolPath, ["read-log", LogPath, "--Cursor", CursorPath, .. flags])
        {
            RedirectStandardOutput = true,
            RedirectStandardError = true,
        };
        _tools.Add(Process.Start(start)!);
        return _tools[^1];
    }
}
