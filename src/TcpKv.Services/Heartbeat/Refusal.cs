using System.Net;
using System.Text;
using Microsoft.AspNetCore.WebUtilities;
using static System.Net.HttpStatusCode;

namespace TcpKv.Services.Heartbeat;

/// <summary>A reason not to record a heartbeat, and the reply that says so. No reply repeats anything that the client sent.</summary>
internal sealed class Refusal
{
    public const string ContentType = "text/plain; charset=utf-8";

    public static readonly Refusal NotHttp = new(BadRequest, "This port speaks plain HTTP, without TLS, and these bytes don't start a request.");
    public static readonly Refusal OnlyEmptyLines = new(BadRequest, "Too many empty lines came before the request.");
    public static readonly Refusal BadRequestLine = new(BadRequest, "The request line must have the form: PUT /target HTTP/1.1");
    public static readonly Refusal BadHeader = new(BadRequest, "A header line must have the form: Name: value");
    public static readonly Refusal SpaceBeforeColon = new(BadRequest, "A header has a space before its colon.");
    public static readonly Refusal FoldedLine = new(BadRequest, "A header line starts with white space. Folded lines aren't accepted.");
    public static readonly Refusal ControlCharacter = new(BadRequest, "A header's value has a control character.");
    public static readonly Refusal MissingId = new(BadRequest, "The Device-Id header is missing.");
    public static readonly Refusal InvalidId = new(BadRequest, $"Device-Id must be 1 to {DeviceTable.MaxIdBytes} visible ASCII characters, with no spaces.");
    public static readonly Refusal ConflictingIds = new(BadRequest, "Device-Id is given twice, with different values.");
    public static readonly Refusal BadLength = new(BadRequest, "Content-Length must be a number in decimal digits.");
    public static readonly Refusal ConflictingLengths = new(BadRequest, "Content-Length is given twice, with different values.");
    public static readonly Refusal BadCoding = new(BadRequest, "Transfer-Encoding must name chunked exactly once.");
    public static readonly Refusal BadChunkSize = new(BadRequest, "A chunk must start with a short line that gives its size in hexadecimal.");
    public static readonly Refusal ChunkOverrun = new(BadRequest, "A chunk's data doesn't end where its size says.");
    public static readonly Refusal Unauthorized = new(
        HttpStatusCode.Unauthorized, "This needs the header Authorization: Bearer, with the token in HeartbeatTokenFile.", "WWW-Authenticate: Bearer\r\n");
    public static readonly Refusal WrongMethod = new(MethodNotAllowed, "A heartbeat's method must be PUT or POST.", "Allow: PUT, POST\r\n");
    public static readonly Refusal BodyTooLarge = new(RequestEntityTooLarge, $"The body is over {RequestHead.MaxBodyBytes} bytes.");
    public static readonly Refusal HeadTooLarge = new(RequestHeaderFieldsTooLarge, "The request line and headers are over MaxRequestSizeInByte.");
    public static readonly Refusal TrailersTooLarge = new(RequestHeaderFieldsTooLarge, "The trailers are over MaxRequestSizeInByte.");
    public static readonly Refusal UnknownCoding = new(NotImplemented, "The only Transfer-Encoding accepted is chunked.");
    public static readonly Refusal TooManyDevices = new(ServiceUnavailable, "This device is new, and the server has reached MaxDevices.");
    public static readonly Refusal WrongVersion = new(HttpVersionNotSupported, "The version must be HTTP/1.0 or HTTP/1.1.");

    private Refusal(HttpStatusCode status, string cause, string extraHeaders = "")
    {
        Status = status;
        Body = Encoding.UTF8.GetBytes($"{cause}\n");
        HeadStart = Encoding.ASCII.GetBytes(
            $"HTTP/1.1 {(int)status} {ReasonPhrases.GetReasonPhrase((int)status)}\r\n{extraHeaders}" +
            $"Connection: close\r\nContent-Type: {ContentType}\r\nContent-Length: {Body.Length}\r\n");
    }

    public HttpStatusCode Status { get; }

    /// <summary>The status line and every header but <c>Date</c>.</summary>
    public byte[] HeadStart { get; }

    /// <summary>One line that names the cause.</summary>
    public byte[] Body { get; }
}
