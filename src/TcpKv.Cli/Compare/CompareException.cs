namespace TcpKv.Cli.Compare;

/// <summary>The whole comparison can't go on, through no fault of a model. The rounds so far are kept.</summary>
internal sealed class CompareException(string message) : Exception(message);
