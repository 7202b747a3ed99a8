namespace TcpKv.Services.Options;

/// <summary>How the server writes a line of its log.</summary>
internal enum LogFormat
{
    Text,
    Json,
}
