using System.Buffers;
using System.Net;
using System.Security.Cryptography;
using System.Text;
using Microsoft.Extensions.Time.Testing;
using TcpKv.Engine;
using TcpKv.Engine.Edge.Certificates;
using TcpKv.Engine.Edge.Proxy;
using TcpKv.Engine.Testing;
using TcpKv.Services.CoTcp;
using TcpKv.Services.Heartbeat;
using TcpKv.Services.Ingest;
using TcpKv.Services.Kv;
using TcpKv.Storage.Store;
using TcpKv.Testing;

namespace TcpKv.Fuzz;

/// <summary>A check that throws when an input breaks a rule, and valid inputs for the fuzzer to start from.</summary>
internal sealed record Target(Action<byte[]> Check, Func<byte[][]> Seeds);

internal static class Targets
{
    // The limits are low enough for a short input to pass them. The store is too large for one to fill.
    private const int MaxValueBytes = 300;
    private const int MaxHeadBytes = 256;
    private const int MaxDevices = 3;
    private const long StoreBytes = 8 << 20;

    private static readonly IPEndPoint[] ProxyClients = [IPEndPoint.Parse("192.0.2.1:4000"), IPEndPoint.Parse("[2001:db8::1]:4000")];

    private static readonly byte[][] UnusualProxyHeaders =
    [
        ProxyHeaders.Binary(ProxyClients[0], [.. ProxyHeaders.Field(2, [1, 2]), .. ProxyHeaders.Field(4, [0]), .. ProxyHeaders.Field(0xEA, [])]),
        [.. "PROXY TCP6 ::1 192.0.2.1 1 2\r\n"u8],
        [.. "PROXY TCP4 192.0.2.1 unix:/a 1 0\r\n"u8],
    ];

    public static IReadOnlyDictionary<string, Target> All { get; } = new Dictionary<string, Target>
    {
        ["kv"] = Protocol(() => new KvHandler(new KeyValueStore(StoreBytes)), [2, 0, 5, 1, 107, 2, 118, 119, 1, 0, 2, 1, 107], [1, 0, 1, 0, 9]),
        ["cotcp"] = Protocol(
            () => new CoTcpHandler(new CoTcpSettings(new KeyValueStore(StoreBytes), MaxValueBytes, TimeSpan.Zero, ArrayPool<byte>.Shared)),
            [0, 0, 0, 1, 0, 4, 0x82, 1, 107, 118, 0, 0, 0, 2, 0, 2, 4, 101, 0, 0, 0, 1, 0, 2, 2, 119],
            [0, 0, 0, 1, 0, 4, 2, 1, 107, 118, 0, 0, 0, 3, 0, 3, 1, 1, 107, 0, 0, 0, 4, 0, 3, 3, 1, 107]),
        ["ingest"] = Protocol(
            () => new DroppingHandler(new IngestSettings(MaxValueBytes, TimeSpan.Zero)),
            [1, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 104, 105, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]),
        ["heartbeat"] = Protocol(
            NewHeartbeatHandler,
            [.. "PUT / HTTP/1.1\r\nHost: a\r\nDevice-Id: 1234\r\nContent-Length: 2\r\n\r\nhi\r\nPOST /x HTTP/1.0\nconnection: keep-alive\ndevice-id:7\n\n"u8],
            [.. "POST / HTTP/1.1\r\nDevice-Id: a\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n2;x=y\r\nhi\r\n0\r\nT: v\r\n\r\n"u8]),
        ["proxy"] = new(
            input => Assert.Equal(ReadProxyHeader([input]), ReadProxyHeader(input.Chunk(1 + (input.Length % 7)))),
            () => [.. ProxyClients.SelectMany(client => new[] { ProxyHeaders.Line(client), ProxyHeaders.Binary(client, 5) }), [.. "PROXY UNKNOWN\r\n"u8], .. UnusualProxyHeaders]),
        ["pem"] = new(CheckPem, () => [Encoding.UTF8.GetBytes($"\uFEFF# note\n{PemEncoding.WriteString("CERTIFICATE", [48, 0])}{PemEncoding.WriteString("PRIVATE KEY", [1, 2, 3])}\r\n")]),
        ["noise"] = SessionTargets.Noise,
        ["copy"] = SessionTargets.Copy,
        ["ingest-log"] = new(IngestLogTarget.Check, IngestLogTarget.Seeds),
        ["http-reply"] = new(HttpReplyTarget.Check, HttpReplyTarget.Seeds),
        ["request-file"] = new(RequestFileTarget.Check, RequestFileTarget.Seeds),
    };

    /// <summary>A real handler on the real state machine: it never throws or spins, and no split of the input changes its replies.</summary>
    private static Target Protocol(Func<FrameHandler> createHandler, params byte[][] seeds) => new(
        input => Assert.Equal(Converse(createHandler(), [input]), Converse(createHandler(), input.Chunk(1 + (input.Length % 7)))),
        () => seeds);

    private static byte[] Converse(FrameHandler handler, IEnumerable<byte[]> pieces)
    {
        var connection = new TestConnection(handler);
        var replies = new List<byte>();
        foreach (byte[] piece in pieces.TakeWhile(_ => !connection.IsClosed))
        {
            connection.Prefetch(piece);
            replies.AddRange(connection.Receive(piece));
        }
        if (!connection.IsClosed)
            replies.AddRange(connection.ReceiveEnd());

        Assert.Null(connection.Failure);
        Assert.True(connection.IsClosed && !connection.WasReset, "The connection didn't close in order.");
        return [.. replies];
    }

    private static HeartbeatHandler NewHeartbeatHandler()
    {
        var time = new FakeTimeProvider();
        var devices = new DeviceTable(MaxDevices, TimeSpan.FromMinutes(1), time);
        return new HeartbeatHandler(new HeartbeatContext(devices, new HeartbeatReplies(time), _ => { }, KeepAlive: true, MaxHeadBytes));
    }

    /// <summary>A file is refused with a message that names it, or gives at least the blocks that the platform finds.</summary>
    private static void CheckPem(byte[] input)
    {
        List<PemBlock> blocks;
        try
        {
            blocks = PemFile.ReadBlocks(new LoadedFile("input.pem", input));
        }
        catch (IOException error)
        {
            Assert.Contains("input.pem", error.Message);
            return;
        }
        for (string text = Encoding.Latin1.GetString(input); PemEncoding.TryFind(text, out PemFields found); text = text[found.Location.End..])
        {
            if (text[found.Label] is "CERTIFICATE" or "PRIVATE KEY")
                Assert.Contains(blocks, block => block.Label == text[found.Label] && block.Data.SequenceEqual(Convert.FromBase64String(text[found.Base64Data])));
        }
    }

    /// <summary>The status and, for a whole header, what it says and where it ends.</summary>
    private static (OperationStatus, string?, int) ReadProxyHeader(IEnumerable<byte[]> pieces)
    {
        var header = new ProxyHeader();
        int total = 0;
        foreach (byte[] piece in pieces)
        {
            OperationStatus status = header.Read(piece, out int used);
            total += used;
            if (header.Info is { } info)
                return (status, $"{info.Client} {info.Destination} {string.Join(' ', info.Fields.Select(field => $"{field.Type}:{Convert.ToHexString(field.Value.Span)}"))}", total);
            if (status != OperationStatus.NeedMoreData)
                return (status, null, 0);
        }
        return (OperationStatus.NeedMoreData, null, 0);
    }
}
