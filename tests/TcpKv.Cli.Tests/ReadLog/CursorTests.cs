using System.Net.Sockets;
using System.Text.RegularExpressions;
using TcpKv.Cli.Tests.Load;

namespace TcpKv.Cli.Tests.ReadLog;

public sealed partial class CursorTests : IDisposable
{
    private const int Kills = 4;
    private const int BatchCount = 50;

    private readonly TempFolder _folder = new();

    private string[] ReadLog => ["read-log", _folder.File("log"), "--Cursor", _folder.File("cursor")];

    [Fact]
    public async Task With_writer_and_consumer_killed_at_random_every_acknowledged_message_is_seen()
    {
        var random = new Random(3);
        HashSet<ulong> unseen = [];
        List<ulong> seen = [];
        for (int kill = 0; kill < Kills; kill++)
        {
            using var server = ServerProcess.Start(Contenders.EventLoop, "--IngestPort", "0", "--IngestLog", _folder.File("log"), "--IngestLogRotateMb", "1");
            string? cursorBefore = SavedCursor();
            int filesBefore = RotatedFiles();
            using var consumer = new ProgramRun(Examples.ToolPath, [.. ReadLog, "--Follow"]);
            ulong firstId = (ulong)kill << 32;
            Task<int> sending = Task.Run(() => SendUntilLost(server.Connect("Ingest"), firstId));

            // A kill can lose nothing until the consumer has saved a position.
            Wait.Until(() => RotatedFiles() > filesBefore && SavedCursor() is { } saved && saved != (cursorBefore ??= saved), "a rotation and a new position");

            foreach (Action end in kill % 2 == 0 ? (Action[])[server.Kill, consumer.Process.Kill] : [consumer.Process.Kill, server.Kill])
            {
                await Task.Delay(random.Next(50));
                end();
            }
            unseen.UnionWith(IngestPeer.Ids(firstId, await sending));
            consumer.WaitForExit();
            seen.AddRange(IdsIn(consumer.Output));
        }

        unseen.ExceptWith(seen.Concat(IdsIn(PrintedLog.From(_folder.File("cursor"), _folder.File("log")).Output)));
        Assert.Empty(unseen);
        Assert.Equal(new PrintedLog(0, "", ""), PrintedLog.From(_folder.File("cursor"), _folder.File("log")));
    }

    [Fact]
    public void A_cursor_that_holds_something_else_is_refused_and_kept()
    {
        File.WriteAllText(_folder.File("cursor"), "my notes");
        using var tool = new ToolRun(string.Join(' ', ReadLog));

        tool.Expect(ExitCodes.Usage, "doesn't hold a position");
        Assert.Equal("my notes", File.ReadAllText(_folder.File("cursor")));
    }

    [SkippableFact]
    public void The_first_interrupt_ends_a_wait_on_a_pipe()
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "It looks at /proc.");
        using var tool = new ProgramRun(Examples.ToolPath, "read-log", "/dev/stdin");
        string descriptors = $"/proc/{tool.Process.Id}/fd";
        string? input = new FileInfo($"{descriptors}/0").LinkTarget;

        // The runtime keeps one copy of standard input for itself.
        Wait.Until(() => new DirectoryInfo(descriptors).GetFileSystemInfos().Count(link => link.LinkTarget == input) > 2, "the pipe to be opened");
        ProgramRun.Signal(tool.Process.Id, "TERM");

        Assert.Equal(ExitCodes.Interrupted, tool.WaitForExit());
    }

    [SkippableTheory, InlineData("\\351 value", "The key isn't valid UTF-8"), InlineData("key \\351", "give it as --Input")]
    public void A_word_in_another_encoding_is_refused(string words, string expected)
    {
        Skip.If(OperatingSystem.IsWindows(), "Its command lines are Unicode.");

        using var tool = new ProgramRun("sh", "-c", $"""exec "$0" set --Port 1 $(printf '{words}')""", Examples.ToolPath);

        Assert.Equal(ExitCodes.Usage, tool.WaitForExit());
        Assert.Contains(expected, tool.Output);
    }

    public void Dispose() => _folder.Dispose();

    // A kill may cut the last line short.
    private static IEnumerable<ulong> IdsIn(string output) => WholeLine().Matches(output).Select(line => ulong.Parse(line.Groups[1].Value, null));

    /// <summary>Gives how many messages were acknowledged.</summary>
    private static int SendUntilLost(Peer peer, ulong firstId)
    {
        ulong next = firstId;
        try
        {
            while (true)
            {
                ulong end = next + BatchCount;
                peer.Send([.. IngestPeer.Ids(next, BatchCount).SelectMany(id => IngestPeer.Message(id, new byte[500]))]);
                while (next < end)
                    next = IngestPeer.Covered(peer.Receive(12), next);
            }
        }
        catch (Exception error) when (error is SocketException or EndOfStreamException)
        {
            return (int)(next - firstId);
        }
    }

    private string? SavedCursor()
    {
        if (!File.Exists(_folder.File("cursor")))
            return null;

        using var reader = new StreamReader(File.Open(_folder.File("cursor"), FileMode.Open, FileAccess.Read, FileShare.ReadWrite | FileShare.Delete));
        return reader.ReadToEnd();
    }

    private int RotatedFiles() => Directory.GetFiles(_folder.Path, "log.*Z").Length;

    [GeneratedRegex("""^\{"id":(\d+),.*\}$""", RegexOptions.Multiline)]
    private static partial Regex WholeLine();
}
