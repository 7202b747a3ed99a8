using System.Text.Json;
using static TcpKv.Testing.IngestPeer;

namespace TcpKv.Cli.Tests.ReadLog;

/// <summary>
/// Each fixture is a log as that release's server wrote it: messages 0 to 14 in a rotated file, and 15 to 19 in the
/// current one. The cursors are from release 1.1, the first to have them, and stand after message 9.
/// </summary>
public sealed class EarlierReleaseTests : IDisposable
{
    private readonly TempFolder _folder = new();

    [Theory, InlineData("1.0"), InlineData("1.1")]
    public void Its_log_is_appended_to_and_read_whole_and_its_cursor_goes_on(string release)
    {
        foreach (string file in Directory.GetFiles(Path.Combine(AppContext.BaseDirectory, "ReadLog", "Fixtures", release)))
            File.Copy(file, _folder.File(Path.GetFileName(file)));
        using (var server = TestServer.Start(Contenders.EventLoop, "--IngestPort", "0", "--IngestLog", _folder.File("ingest.log")))
            server.Connect("Ingest").Deliver(20, 5);

        Assert.Equal(Ids(0, 25), ReadFrom("new-cursor"));
        Assert.Equal(Ids(10, 15), ReadFrom("cursor"));
    }

    public void Dispose() => _folder.Dispose();

    private IEnumerable<ulong> ReadFrom(string cursor)
    {
        var printed = PrintedLog.From(_folder.File(cursor), _folder.File("ingest.log"));
        Assert.Equal((0, ""), (printed.Status, printed.Notices));
        foreach (JsonElement line in printed.Lines)
        {
            ulong id = line.GetProperty("id").GetUInt64();
            Assert.Equal(PayloadOf(id), line.GetProperty("payload").GetBytesFromBase64());
            yield return id;
        }
    }
}
