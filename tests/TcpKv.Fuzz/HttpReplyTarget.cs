using TcpKv.Cli.Load;

namespace TcpKv.Fuzz;

/// <summary>The load client's reader of HTTP replies.</summary>
internal static class HttpReplyTarget
{
    public static byte[][] Seeds() =>
    [
        [.. "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2, 2\r\nA: b\r\n c\r\n\r\nhi\r\nHTTP/1.1 304 \n\n"u8],
        [.. "HTTP/1.1 503 Busy\r\nTransfer-Encoding: gzip, chunked\r\nConnection: close\r\n\r\n2;x=y\r\nhi\r\n0\r\nT: v\r\n\r\n"u8],
        [.. "HTTP/1.0 204 OK\r\nConnection: keep-alive\r\n\r\nHTTP/1.0 200 OK\r\n\r\nuntil the end"u8],
    ];

    public static void Check(byte[] input)
    {
        foreach (bool answersHead in (bool[])[false, true])
            Assert.Equal(Read([input], answersHead), Read(input.Chunk(1 + (input.Length % 7)), answersHead));
    }

    /// <summary>Where each reply ends and what it says, and then how the input ends.</summary>
    private static List<string> Read(IEnumerable<byte[]> chunks, bool answersHead)
    {
        var reader = new HttpReplyReader();
        List<string> found = [];
        ReadOnlySpan<byte> unread = [];
        int received = 0;
        try
        {
            foreach (byte[] chunk in chunks)
            {
                received += chunk.Length;
                unread = (byte[])[.. unread, .. chunk];
                while (reader.TryRead(ref unread, answersHead))
                    found.Add($"{received - unread.Length} {reader.IsLast} {reader.Refusal}");
            }
            return [.. found, $"{unread.Length} {reader.HasBegun} {reader.EndsAtClose}"];
        }
        catch (ReplyException error)
        {
            return [.. found, error.Message];
        }
    }
}
