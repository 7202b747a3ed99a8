using System.Buffers;
using System.Text;
using System.Text.RegularExpressions;
using TcpKv.Cli.Load;
using TcpKv.Cli.Load.RequestFiles;

namespace TcpKv.Fuzz;

/// <summary>The three formats of <c>--Requests</c>. A file is refused with a message, or gives only well-formed requests.</summary>
internal static partial class RequestFileTarget
{
    public static byte[][] Seeds() =>
    [
        [.. "@h = http://a:1\n# c\nGET {{h}}/a\n ?b={{%h}} HTTP/1.1\nAuthorization: Basic a b\n###\nPOST /b\nContent-Type: multipart/mixed\n\n--b\n{{h}}\n"u8],
        [.. """{"log":{"entries":[{"response":{"status":200},"request":{"method":"PUT","url":"https://a/b?c","bodySize":2,"headers":[{"name":"a","value":"b"}],"postData":{"text":"aGk=","encoding":"base64","params":[]}}}]}}"""u8],
        [.. """a:80 ::1 - - [1/Oct/2025:00:00:00 +0000] "GET /a\x22 HTTP/1.1" 200 5 "http://b/" "c \"d\"" """u8],
    ];

    public static void Check(byte[] input)
    {
        // A line that names a body's file would have the fuzzer open any path.
        using var reader = new StringReader(Encoding.UTF8.GetString(input).Replace('<', '('));
        RequestFile file;
        try
        {
            file = RequestFile.Parse(new BoundedText(reader, CancellationToken.None), "input", new RequestCounter("localhost", []));
        }
        catch (FormatException)
        {
            return;
        }

        foreach (HttpRequest request in file.Requests.All)
        {
            var sent = new ArrayBufferWriter<byte>();
            request.Write(sent);
            Match head = Head().Match(Encoding.Latin1.GetString(sent.WrittenSpan));
            Assert.True(head.Success);
            Assert.Equal(head.Groups["length"].Captures.SingleOrDefault()?.Value ?? "0", $"{sent.WrittenCount - head.Length}");
        }
    }

    [GeneratedRegex(@"^[!-~]+ /[!-~]* HTTP/1\.1\r\n(?:(?i:Content-Length): (?<length>[^\r\n]*)\r\n|[!-9;-~]+: [^\r\n\0]*\r\n)+\r\n")]
    private static partial Regex Head();
}
